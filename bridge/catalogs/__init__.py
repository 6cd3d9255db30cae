"""Glue, the Hive metastore and Snowflake behind one small protocol."""
