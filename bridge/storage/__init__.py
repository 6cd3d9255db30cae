"""Read and write files through one protocol: on local disk, S3, Azure, GCS and any fsspec filesystem."""
