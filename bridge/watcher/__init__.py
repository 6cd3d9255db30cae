"""Follow many tables, by polling their logs or by reading S3 events."""
