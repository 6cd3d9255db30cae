"""The Delta log, and nothing about engines."""
