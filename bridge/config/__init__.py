"""This package parses options and bridge.toml, and discovers tables."""
