"""Making envs, and stepping them."""
