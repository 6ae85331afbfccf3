"""Broken: a custom RLModule names no distribution for MultiDiscrete actions."""

from ..new_stack_lstm import MaskedLSTMModule
from ..toys import MultiRecall, learn, new_stack

learn(new_stack(MultiRecall, MaskedLSTMModule), goal=0.9)
