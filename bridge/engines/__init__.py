"""This package knows what each engine can read, and writes the SQL that defines a table there."""
