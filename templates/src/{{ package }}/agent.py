"""A trained policy, ready to act with this project's network. It needs no Ray."""

import masked_rnn
from masked_rnn import Decision, State

from .config import PROJECT

__all__ = ["Agent", "Decision", "State"]


class Agent(masked_rnn.Agent):
    project = PROJECT
