"""Publish a table in one of two formats: symlink manifests or Iceberg metadata."""
