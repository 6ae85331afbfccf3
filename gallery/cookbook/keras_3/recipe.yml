position: 14
title: "ValueError: Argument `learning_rate` should be float"
where: old stack, TensorFlow
because: RLlib's TensorFlow code needs Keras 2, and TensorFlow now ships Keras 3
reported:
  - "ValueError: A KerasTensor cannot be used as input to a TensorFlow function."
today: "ValueError: Argument `learning_rate` should be float, or an instance of LearningRateSchedule, or a callable"
signs:
  - argument learning rate should be float
  - a kerastensor (cannot be used as input|is symbolic)
  - not supported in keras|keras cannot be imported|no module named tf keras
  - keras .{0,60}has no attribute (get session|set session|internal)
symptoms:
  - TensorFlow 2.16 or later, tf2 and Keras 3 are incompatible with RLlib
  - the optimizer refuses a tf.Variable as learning rate
cause: |
  RLlib keeps the learning rate in a scalar `tf.Variable`, of shape `[]`, so that a schedule can change
  it, and gives that to `tf.keras.optimizers.Adam`. Keras 2 accepts a variable there, and Keras 3 does not.
fix: |
  Install `tf_keras` in the same minor version as TensorFlow, and set `TF_USE_LEGACY_KERAS=1` before
  anything imports TensorFlow. Importing RLlib does. On a cluster the workers need it too, through
  `runtime_env={"env_vars": ...}`.
generated: |
  The extra `tensorflow` pins the two packages together, the project's `__init__.py` sets the variable,
  and `train` passes it to a cluster's workers.
