"""Cloning a rule or its logs: record what it does, and fit the network to that."""
