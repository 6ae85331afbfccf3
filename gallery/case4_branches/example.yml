position: 15
title: A CNN and a dense branch before an LSTM
need: Observations of several parts
shows: two branches joined before the core; a switch that turns the mask off
problem: |
  From the Ray forum: a torch model with a CNN over `observations` and dense layers over `tasks`,
  joined, then [64, 64] and an LSTM, with `action_mask` and a switch that turns masking off. With
  `use_lstm` [the mask no longer fitted the logits](../cookbook/mask_size/README.md).

  The env here needs both branches and the memory. `tasks` names a colour at the first step only.
  Each of six steps shows a new tray as an image, and pays for the slot with that colour. The mask
  forbids the empty slot, which costs a point when the mask is off.
picture: One episode. The task is shown once, and the tray is shuffled at each step.
variants:
  - label: with the mask
  - label: mask off
    settings: {env.mask: none}
references: {best possible: 1, best without memory: 0.444}
code:
  - file: network/model.py
    name: Network.compute
    why: Encode each branch, join, remember, and only then mask.
reading: |
  With the mask, each seed picks the right slot nearly every time. With the mask off the policy must
  also learn from the image to avoid the empty slot, and the same number of steps is not enough.
