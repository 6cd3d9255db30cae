"""Read a table's Delta log. This package knows nothing about engines or formats."""
