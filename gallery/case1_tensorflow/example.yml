position: 17
title: A masked LSTM in TensorFlow
need: TensorFlow, workers and other algorithms
shows: a nested Dict; previous action and reward; ten workers; PPO, APPO and IMPALA
problem: |
  From the Ray forum: a TensorFlow model with dense layers, an LSTM and a mask, on the keys
  `observation` (a nested Dict) and `mask`, with the previous action and reward, sequences of 50 and
  ten workers, for PPO, APPO and IMPALA. The sampler
  [crashed with an IndexError](../cookbook/mask_broadcast/README.md).

  The env here needs all of that. One of four slot machines pays, and only the previous action and
  reward tell which. At each step one machine is busy, and pulling it raises an exception.
picture: One episode's first steps. The agent must find the machine that pays, and return to it after it was busy.
variants:
  - label: PPO
  - label: APPO
    settings: {train.algorithm: appo, train.workers: 1, train.envs_per_worker: 8, train.steps: 40000}
  - label: IMPALA
    settings: {train.algorithm: impala, train.workers: 1, train.envs_per_worker: 8, train.steps: 120000, train.lr: 0.003}
episodes: 100
references: {knowing the machine: 0.75, random legal play: 0.25}
code:
  - file: network/masking.py
    name: apply_mask
    why: Logits and mask must have one shape, so that nothing can broadcast.
  - file: masked_rnn/rllib/tensorflow/model_v2.py
    name: MaskedModel.forward
    why: The adapter gives RLlib's flat batch its time axis once, for observation and mask together.
reading: |
  All three algorithms learn to find the machine and keep to it. The first pulls of an episode go to
  searching, so 0.75 is out of reach. IMPALA learns the slowest, and is given three times APPO's steps.
  Over half of PPO's time here goes to starting ten TensorFlow workers on one core.
