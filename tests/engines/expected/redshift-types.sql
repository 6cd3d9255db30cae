-- Run these outside a transaction, on manifests made with `regenerate --engine redshift`.
-- After a change of schema, drop the table first. `delta-bridge register` keeps it up to date by itself.
CREATE EXTERNAL SCHEMA IF NOT EXISTS "lake"
FROM DATA CATALOG DATABASE 'lake'
IAM_ROLE 'arn:aws:iam::123456789012:role/spectrum'
CREATE EXTERNAL DATABASE IF NOT EXISTS;

CREATE EXTERNAL TABLE "lake"."events" (
  "a_boolean" boolean,
  "a_byte" smallint,
  "a_short" smallint,
  "a_integer" int,
  "a_long" bigint,
  "a_float" real,
  "a_double" double precision,
  "a_string" varchar(65535),
  "a_timestamp" timestamp,
  "a_timestamp_ntz" timestamp,
  "a_decimal" decimal(12,2),
  "an_array" array<varchar(65535)>,
  "a_map" map<varchar(65535),bigint>,
  "a_struct" struct<"from":date,"n":smallint>
)
PARTITIONED BY (
  "day" date
)
ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'
STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat'
OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'
LOCATION 's3://lake/events/_symlink_format_manifest/';

ALTER TABLE "lake"."events" ADD IF NOT EXISTS
  PARTITION ("day" = '2026-01-01') LOCATION 's3://lake/events/_symlink_format_manifest/day=2026-01-01'
  PARTITION ("day" = '__HIVE_DEFAULT_PARTITION__') LOCATION 's3://lake/events/_symlink_format_manifest/day=__HIVE_DEFAULT_PARTITION__';
