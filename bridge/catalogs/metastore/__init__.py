"""This package registers tables in Glue and in the Hive metastore."""
