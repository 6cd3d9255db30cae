"""What starts a sync: the watcher, S3 events and the post-commit hook."""
