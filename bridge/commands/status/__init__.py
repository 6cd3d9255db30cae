"""`status` reports how each table stands."""
