position: 6
title: MultiDiscrete actions with one flat mask
need: Actions of several parts, or from a table
shows: MultiDiscrete with one flat mask; a tiny network; acting with explicit state
problem: |
  From the Ray forum: a torch model with dense layers [6, 6], ReLU and an LSTM of 10, for
  MultiDiscrete actions with one flat mask, acting one step at a time with explicit state.
  `compute_single_action` [failed at random with NaN logits](../cookbook/nan_logits/README.md).

  In the env here, an order names a shelf and a bin at the first step only. Each of the next five
  steps pays half for the right shelf and half for the right bin. One shelf is blocked at each step,
  and picking from it raises an exception.
picture: One episode. Only the first observation holds the order.
variants:
  - label: LSTM
references: {best possible: 0.833, best without memory: 0.417}
code:
  - file: masked_rnn/agent.py
    name: Agent.step
    why: The caller holds the state. The mask is checked first, so a sampled or negative one is an error with a name.
reading: |
  The right shelf is blocked a third of the time, so the best expected return is 5/6, and each seed
  comes close. Every judged episode is played through `Agent.step`, with explicit state.
