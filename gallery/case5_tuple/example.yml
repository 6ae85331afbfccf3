position: 16
title: A Tuple observation, with attention or an LSTM
need: Observations of several parts
shows: a Tuple observation; attention and an LSTM behind one mask
problem: |
  From the Ray forum: a torch model on the keys `real_obs` (a Tuple) and `action_mask`, with RLlib's
  own LSTM or GTrXL inside and the mask outside. The flags were ignored, and then
  [the state had the wrong shape](../cookbook/state_broadcast/README.md). A generated project has its
  own LSTM and GTrXL, which replay exactly and run on both API stacks. To keep RLlib's, follow that recipe.

  In the env here the agent hears a note at each step, and must play the one from one step ago, or
  from two if the pedal is down. One wrong key is jammed, and pressing it raises an exception.
picture: One episode with the pedal down.
variants:
  - label: attention
  - label: LSTM
    settings: {model.core: lstm}
episodes: 500
references: {best possible: 1, random legal play: 0.333}
code:
  - file: network/cores.py
    name: AttentionCore.forward
    why: Attention's memory is one flat state vector, so RLlib needs no view requirements for it.
reading: |
  Both cores learn the task behind the same mask, and one setting switches between them.
