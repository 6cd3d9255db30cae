"""Decide whether a data file is served as it is, served as a copy, or refused."""
