"""Jinja2 templates for `delta-bridge ddl`: one folder for each engine, one file for each statement."""
