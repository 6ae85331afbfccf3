position: 19
title: "You have setup a RLModuleSpec, but have not enabled the new API stack"
where: either stack
because: RLlib uses its own model, which has no mask, in place of yours
reported:
  - "ValueError: Cannot use `custom_model` option with the new API stack (RLModule and Learner APIs)!"
  - "ValueError: Invalid action (51) sent to env! valid_actions=[0. 1. 1. 1. 0. 1. 0. 0.]"
today: |-
  You have setup a RLModuleSpec (via calling `config.rl_module(...)`), but have not enabled the new API stack.
  ValueError: illegal action 1: the mask is [1. 0. 1. 1.]
signs:
  - incompatible with the rlmodule api
  - you configured a custom model config
  - registry value for rllib model
  - must be a modelv sub class
  - action masking (is not|does ?n(o| )t) work(ing)?(?! with)
  - you have setup a rlmodulespec
  - cannot use custom (model|action dist) (config )?(option )?with (the )?(new api stack|rlmodule api)
  - old api stack .{0,80}(custom model|modelv)
  - invalid action sent to env valid actions
  - custom (model|rlmodule|module) (is |was )?(ignored|not used|never (used|called))
clues: ['you have setup a rlmodulespec|you configured a custom']
vague_signs:
  - (illegal|invalid) actions?
  - (keeps|still) \w+ (illegal|invalid|masked) actions?|ignores (the |my )?(action )?mask
symptoms:
  - the custom model or RLModule is not used in training, and forward is never called
  - custom_model and ModelV2 with the new API stack or the RLModule API
  - the action mask has no effect at all
cause: |
  Each API stack has its own kind of model. The old one reads `model={"custom_model": ...}` and the new one
  `rl_module_spec`. Given the other kind, the new stack raises, but the old one only warns, and builds
  RLlib's default model. That flattens the mask into its input and gives logits of `[B,4]` that nothing masks.
  The same happens if the config names no model: RLlib itself never reads `action_mask`.
fix: |
  Name your model, and turn on the stack that it is written for: both flags on for an `RLModule`, and both off
  for a `ModelV2`. `type(algorithm.get_module())` or `type(algorithm.get_policy().model)` shows what is in use.
generated: The stack is an answer, and `build_config` sets it together with the model.
