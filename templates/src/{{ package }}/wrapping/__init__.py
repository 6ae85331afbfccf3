"""From whatever an env offers to the one vector that the network reads, and back to an action."""
