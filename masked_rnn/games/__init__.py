"""Several players. `turns.py` gives every kind of game one form, and `table.py` plays it."""
