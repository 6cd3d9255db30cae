"""Keep one table at one output: run its plan, record its state, and hold its lease."""
