"""`serve` is an Iceberg REST catalog that syncs a table whenever an engine loads it."""
