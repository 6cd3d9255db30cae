"""The catalog's part of a sync."""
