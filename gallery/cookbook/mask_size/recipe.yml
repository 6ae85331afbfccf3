position: 4
title: "RuntimeError: The size of tensor a (64) must match the size of tensor b (4)"
where: old stack, torch
because: under use_lstm the model's output is not logits, so the mask does not fit it
reported:
  - "RuntimeError: input.size(-1) must be equal to input_size"
today: "RuntimeError: The size of tensor a (64) must match the size of tensor b (4) at non-singleton dimension 1"
signs:
  - input size must be equal to input size
  - logits inf mask
not_in: [reduce_mean_valid, loss, appo_surrogate_loss]
clues: ['inf_mask|action_mask']
vague_signs:
  - size of tensor a must match the size of tensor b
symptoms:
  - how to combine action masking and use_lstm; the mask and the logits differ in shape
cause: |
  With `use_lstm=True` your `forward` runs *before* RLlib's LSTM. It must give features, here
  `[B*T,64]`, and the wrapper makes logits of them later. A mask of `[B*T,4]` cannot be added to those.
  Shrinking the output to four gives the `input_size` error, since `self.num_outputs` then promises
  another width. Making both agree is worse: [the mask silently does nothing](../mask_before_core/README.md).
fix: |
  The mask belongs after the core. Drop `use_lstm`, and put an LSTM between the joined branches and the
  heads. To keep RLlib's LSTM, [put the mask outside it](../state_broadcast/README.md).
generated: |
  `Network.compute` encodes, joins, remembers and only then masks, and `env.mask = "none"` is the switch.
  [This example](../../case4_branches/README.md) is this model as a project.
