"""`verify` compares what is published with the log."""
