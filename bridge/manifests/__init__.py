"""What should be published, and the safe way to get there."""
