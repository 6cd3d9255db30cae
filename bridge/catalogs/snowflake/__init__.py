"""This package registers tables in Snowflake."""
