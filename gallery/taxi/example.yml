position: 3
title: Taxi, with and without its mask
need: A mask alone
shows: what a mask is worth; a mask in info; a Discrete observation
problem: |
  Drive to a passenger, pick them up, and drop them at the right one of four stands. Each step costs
  1, a pick-up or drop-off that is not possible there costs 10, and success pays 20. Gymnasium's `Taxi-v3`
  offers a mask in `info`, which RLlib never reads. Here it takes one setting and no wrapper.
picture: The taxi, the passenger and the four stands, as Gymnasium draws them. The observation is one of 500 numbered states.
animation: The policy with the mask.
variants:
  - label: with the mask
  - label: without the mask
    settings: {env.mask: none}
episodes: 500
references: {best possible: 7.93}
code:
  - file: masked_rnn/steps/masks.py
    name: MaskReader.as_given
    why: The mask is looked up in the observation, in `info`, or through `action_masks()`.
  - file: network/masking.py
    name: apply_mask
    why: Illegal logits are replaced, and by a finite number.
reading: |
  With the mask the policy is close to the best possible.
  Without it, random pick-ups and drop-offs are punished so often that
  the policy all but stops trying them, and drives about until the limit of 200 steps.
