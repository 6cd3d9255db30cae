"""This package registers tables in Glue, the Hive metastore and Snowflake, through one small protocol."""
