"""`selftest` publishes small tables whose rows we know, and reads them back from a real engine."""
