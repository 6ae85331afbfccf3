"""The layout of observations and actions: which arrays the network reads, and what it chooses."""
