"""Files behind one small protocol: local disk, S3 and fsspec."""
