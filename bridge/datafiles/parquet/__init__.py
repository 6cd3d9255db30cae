"""Read Parquet footers without pyarrow, which a hook must not load and which aborts on some damaged footers."""
