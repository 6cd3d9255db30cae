"""Find out from a data file's footer whether an engine would misread it."""
