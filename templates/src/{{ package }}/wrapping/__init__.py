"""From whatever an env offers to the named arrays that the network reads, and back to an action."""
