"""Questions about a table. Nothing here writes."""
