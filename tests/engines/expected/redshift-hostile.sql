-- Run these outside a transaction, on manifests made with `regenerate --engine redshift`.
-- After a change of schema, drop the table first. `delta-bridge register` keeps it up to date by itself.
CREATE EXTERNAL SCHEMA IF NOT EXISTS "lake"
FROM DATA CATALOG DATABASE 'lake'
IAM_ROLE default
CREATE EXTERNAL DATABASE IF NOT EXISTS;

CREATE EXTERNAL TABLE "lake"."events" (
  "it's ""x"" `y` \ {{ 7*7 }}; --" bigint
)
PARTITIONED BY (
  "p'q" varchar(65535)
)
ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'
STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat'
OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'
LOCATION 's3://lake/it''s \\ here/_symlink_format_manifest/';

ALTER TABLE "lake"."events" ADD IF NOT EXISTS
  PARTITION ("p'q" = 'it''s "x" `y` \\ {{ 7*7 }}; --') LOCATION 's3://lake/it''s \\ here/_symlink_format_manifest/p%27q=it%27s %22x%22 `y` %5C %7B%7B 7%2A7 }}; --';
