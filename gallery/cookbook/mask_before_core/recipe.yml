position: 9
title: Illegal actions once use_lstm is on
silent: true
where: old stack
because: the mask is applied to the LSTM's input
today: "ValueError: illegal action 0: the mask is [0. 1. 1. 1.]"
signs:
  - illegal actions?|invalid actions?|masked actions? (is|was|are|were) (still )?(taken|chosen|sampled)
  - mask (is |was )?(ignored|does nothing|not working|has no effect)
symptoms:
  - action masking stops working with an LSTM or attention
cause: |
  With `use_lstm=True`, RLlib feeds your model's output, `[B*T,4]`, to an LSTM and makes new logits of
  `[B*T,4]` from that. What you masked was the LSTM's input, which -1e9 merely saturates. The real
  logits meet no mask. When the two widths differ you are luckier, and
  [get an error](../mask_size/README.md). [DQN](../masked_dqn/README.md) puts layers after your model in the same way.
fix: |
  Drop `use_lstm`, and mask the output of a model that has its own LSTM, such as the one in
  [`old_stack_lstm.py`](../old_stack_lstm.py). To keep RLlib's LSTM,
  [put the mask outside it](../state_broadcast/README.md).
generated: |
  The policy head applies the mask, after the core. A generated test gives an illegal action a
  huge logit and requires that it has no chance, and `train` counts illegal actions in every iteration.
