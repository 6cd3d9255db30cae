"""A model of a table's life: random commits, commands and faults, with every promise checked after each step.

`steps.py` chooses the steps, `life.py` takes them, and `promises.py` says what must hold. Start with `promises.py`.
"""
