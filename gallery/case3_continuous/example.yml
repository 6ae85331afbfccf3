position: 13
title: Continuous control from the previous action and reward
need: Memory alone
shows: Box actions; previous action and reward; episodes of varying length
problem: |
  From the Ray forum: a torch model with dense layers [128, 64] and an LSTM of 32, for Box(12)
  observations and Box(2) actions, with the previous action and reward, and episodes of varying
  length. It stopped with [`Expected 15, got 64`](../cookbook/lstm_overwritten/README.md).

  In the env here a boat is paid for its speed along a hidden wind, for 8 to 24 steps. Twelve vanes
  show that wind under noise five times as strong. The agent does better by averaging them over
  time, and by noting what its last heading earned.
picture: The twelve vanes at one step, and the wind behind them.
variants:
  - label: LSTM
  - label: no memory
    settings: {model.core: none, model.prev_action: false, model.prev_reward: false}
episodes: 500
references: {knowing the wind: 1, random play: 0}
code:
  - file: masked_rnn/rllib/torch/model_v2.py
    name: MaskedModel.forward
    why: The adapter adds the time axis, and passes the lengths so that padding does not count.
  - file: masked_rnn/torch/gaussian.py
    name: Gaussian.forward
    why: RLlib expects the logarithm of the deviation, not the deviation.
reading: |
  With memory and the previous step, the return is more than twice that of a policy that reads only the
  present vanes. No policy can reach 1: the first headings of an episode are guesses.
