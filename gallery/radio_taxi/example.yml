position: 1
title: A taxi that is told each address once
need: A mask and memory together
shows: mask and memory together, against each alone
problem: |
  This is [Taxi](../taxi/README.md) with the addresses taken off the screen. The radio names the
  passenger's stand at the first step, and the passenger names the goal on getting in. In between the
  driver sees the taxi's cell, and whether it is occupied. The mask also tells whether the passenger waits in that cell.
  Each step costs 1, a pick-up or drop-off that the mask forbids costs 10, and success pays 20.
picture: The passenger and the hotel are drawn for us. The agent sees neither.
animation: The policy with mask and memory.
variants:
  - label: mask and memory
  - label: mask alone
    settings: {model.core: none}
  - label: memory alone
    settings: {env.mask: none}
episodes: 300
lowest: -260
references: {best possible: 7.93}
code:
  - file: env.py
    name: ToldOnce.observe
    why: An address is in one observation only. Taxi's mask passes through in `info`.
  - file: network/model.py
    name: Network.compute
    why: The mask comes after the core.
reading: |
  With these settings and steps, it takes both. With the mask alone the driver cannot know where to go, and wanders between the stands. With memory
  alone, wrong pick-ups are punished so often that it stops trying them, and drives about until the limit of 200 steps.
  With both, two seeds come close to the best return for a driver who sees everything, and one stays two short.
