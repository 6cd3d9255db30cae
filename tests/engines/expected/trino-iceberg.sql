-- Run these in a catalog of the Iceberg connector that has iceberg.register-table-procedure.enabled=true.
-- The table then stays at this version. `delta-bridge register` makes one that follows the commits.
-- Deny Trino the right to delete in the table's folder: see docs/protecting-files.md.
CREATE SCHEMA IF NOT EXISTS "lake";

CALL system.register_table(
  schema_name => 'lake',
  table_name => 'events',
  table_location => 's3://lake/it''s here/_delta_bridge/iceberg',
  metadata_file_name => 'v1.metadata.json'
);
