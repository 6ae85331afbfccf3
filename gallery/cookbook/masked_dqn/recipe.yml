position: 31
title: DQN takes illegal actions, though the model masks them
silent: true
where: either stack
because: DQN's exploration, target and dueling mean each need the mask
today: |-
  File "ray/rllib/algorithms/dqn/dqn.py", line 641, in training_step
  ValueError: illegal action 0: the mask is [0. 1. 1. 1.]
needs: dqn|rainbow|apex|r2d2|dueling
signs:
  - (illegal|invalid|parametric) actions?|action mask(s|ing)?|mask(s|ing|ed) actions?
  - argument of type abcmeta is not iterable
clues: [dqn|rainbow|apex|r2d2|dueling]
symptoms:
  - action masking does not work with DQN, dueling, Rainbow or hiddens
  - epsilon-greedy exploration ignores the mask
  - Q-values are huge, or the loss explodes, with a mask
cause: |
  DQN needs the mask in four places, and a model written for PPO serves none of them for sure.

  | place | what goes wrong |
  | --- | --- |
  | the greedy choice | on the old stack, `hiddens` puts layers after your model, so the mask is only their input |
  | exploration | epsilon-greedy passes over an action only if its value is at most `FLOAT_MIN` on the old stack, or `-inf` on the new one. It draws one of -1e9 |
  | the target | the best next value must be that of a legal action, by the next step's mask |
  | the dueling mean | a mean over all actions carries the mask's huge number into each legal value |
fix: |
  On the new stack, give an illegal action `-inf`, after the dueling sum, in both the network and its target. On the old stack, make your
  model's output the action values with `hiddens=[]` and `dueling=False`, and mask with `FLOAT_MIN`.
limits: |
  The scripts are for the new stack. On the tested version of RLlib, the old stack's DQN fails as it is built, with any model:
  `argument of type 'ABCMeta' is not iterable`.

  The fixed script has no memory, and its dueling mean includes the scores of illegal actions, which does no harm while they are not masked.
generated: |
  A project trains with PPO, APPO or IMPALA. Its network learns by DQN in a [config of your own](../../../docs/own_config.md#dqn).
