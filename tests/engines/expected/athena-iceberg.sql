-- This engine has no SQL that registers existing Iceberg metadata. Run `delta-bridge register --format iceberg`,
-- which makes a catalog entry with table_type=ICEBERG and keeps its metadata_location up to date.
-- Deny the engine the right to delete in the table's folder: see docs/protecting-files.md. Then check with:
SELECT count(*) FROM "lake"."events";
