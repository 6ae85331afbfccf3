class UsageError(Exception):
    """A fault in the user's input. It is printed without a traceback, and the exit status is 2."""
