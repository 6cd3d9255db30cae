"""Snowflake, as a catalog."""
