"""Parquet footers, read with no pyarrow: a hook must not load it, and it aborts the process on some damaged ones."""
