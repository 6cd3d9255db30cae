"""Each command has a module or a folder here."""
