position: 14
title: MiniGrid's memory task
need: Observations of several parts
shows: an image and a second branch, with mask and memory
problem: |
  In `MiniGrid-MemoryS7-v0` a key or a ball lies in the start room, and one of each at the end of the
  hallway. The agent must go to the one that matches. It mostly starts with its back to the cue, so it
  must learn to turn round, look, and remember. Guessing returns just under 0.5.
picture: The agent is the red triangle, and sees the lighter cells. The cue is on the left.
animation: The trained policy.
packages: [minigrid]
variants:
  - label: hybrid
episodes: 500
references: {guessing: 0.49}
code:
  - file: env.py
    name: PlanesAndMask.observation
    why: The wrapper drops the mission's text, which never changes, and adds a mask.
  - file: masked_rnn/torch/encoders.py
    name: ImageEncoder.forward
    why: A CNN sees batch and time as one axis, and gives them back apart.
reading: |
  Each seed finds within 100,000 steps that turning round pays. Each step costs a little reward, so a return of 1 is out of reach.
  Two of the seeds shared their core with other work; the third took half the seconds.

  The result is with the wrapper. It is no claim about MiniGrid's raw encoding with all seven actions.
