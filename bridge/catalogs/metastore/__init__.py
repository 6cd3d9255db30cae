"""Glue and the Hive metastore."""
