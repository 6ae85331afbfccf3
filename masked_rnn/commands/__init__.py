"""The command line: `cli.py` parses it, and each command has a module."""
