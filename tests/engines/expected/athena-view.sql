-- Athena runs one statement at a time.
-- After a change of schema, drop the table first. `delta-bridge register` keeps it up to date by itself.
CREATE DATABASE IF NOT EXISTS `lake`;

CREATE EXTERNAL TABLE IF NOT EXISTS `lake`.`events__physical` (
  `col-1` bigint,
  `col-2` binary
)
ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'
STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat'
OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'
LOCATION 's3://lake/events/_symlink_format_manifest';

-- This one is a query, not Hive DDL: run it in the engine itself.
CREATE OR REPLACE VIEW "lake"."events" AS
SELECT
  "col-1" AS "order id",
  "col-2" AS "raw"
FROM "lake"."events__physical";
