-- This engine has no SQL that registers existing Iceberg metadata. Run `delta-bridge register --format iceberg`,
-- which makes a catalog entry with table_type=ICEBERG and keeps its metadata_location up to date.
-- Presto reads it through a catalog with connector.name=iceberg and iceberg.catalog.type=hive.
-- Deny the engine the right to delete in the table's folder: see docs/protecting-files.md. Then check with:
SELECT count(*) FROM "lake"."events";
