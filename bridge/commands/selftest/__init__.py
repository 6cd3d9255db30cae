"""`selftest`: small tables whose rows we know, published for a real engine and read back from it."""
