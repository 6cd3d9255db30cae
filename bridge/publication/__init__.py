"""One table at one output: its plan, its state and its lease."""
