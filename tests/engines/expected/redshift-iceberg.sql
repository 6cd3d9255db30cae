-- Redshift finds Iceberg tables in Glue. Put this one there with `delta-bridge register --format iceberg`.
-- Deny Redshift's role the right to delete in the table's folder: see docs/protecting-files.md.
CREATE EXTERNAL SCHEMA IF NOT EXISTS "lake"
FROM DATA CATALOG DATABASE 'lake'
IAM_ROLE default;
