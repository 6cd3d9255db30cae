"""Corrected copies of data files that an engine would misread."""
