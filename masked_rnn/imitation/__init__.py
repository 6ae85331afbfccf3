"""Cloning a rule: record what it does, and fit the network to that."""
