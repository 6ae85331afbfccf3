"""From what an env gives at one step to checked, packed and scaled arrays."""
