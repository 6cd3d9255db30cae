"""Write Iceberg v2 metadata over the table's own Parquet files."""
