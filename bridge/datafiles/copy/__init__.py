"""Make corrected copies of the data files that an engine would misread."""
