"""The best episode that can be found for an instance."""
