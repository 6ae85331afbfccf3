"""Play a policy or a rule on fixed instances, and report how it did. No Ray."""
