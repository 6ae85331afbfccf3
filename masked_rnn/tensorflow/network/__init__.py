"""The policy network. Start reading at model.py."""
