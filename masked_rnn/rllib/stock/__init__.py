"""A project's network in a config of the user's own, with RLlib's runners and the env as it is."""
