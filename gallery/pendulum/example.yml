position: 12
title: A pendulum with no speedometer
need: Memory alone
shows: continuous actions; the previous action as an input
problem: |
  Swing a pendulum up and hold it, with a motor too weak to lift it directly. POPGym's
  `popgym-PositionOnlyPendulumEasy-v0` shows the angle but not the speed, which the agent must work
  out from what it remembers. The action is a torque, so there is no mask.
picture: The pendulum. The observation is the cosine and sine of its angle.
animation: The LSTM's policy from seed 2.
animated_seed: 2
packages: [popgym]
variants:
  - label: LSTM
  - label: no memory
    settings: {model.core: none, model.prev_action: false}
episodes: 200
references: {random play: 0.26}
code:
  - file: masked_rnn/torch/gaussian.py
    name: Gaussian
    why: RLlib reads the second half of the output as logarithms of deviations.
reading: |
  Without memory the policy cannot tell which way the pendulum is moving, and does far worse. No policy
  reaches 1, since the swing-up at the start of an episode costs reward.
