"""Ray's processes: a private local Ray, or a cluster to join."""
