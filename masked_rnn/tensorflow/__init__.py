"""The policy network. It imports only TensorFlow and numpy; start reading at model.py."""

import os

FRAMEWORK = "tensorflow"
ONNX_CONVERTER = "tf2onnx"

# RLlib needs Keras 2. TensorFlow reads this once, so it must be set before the first import.
os.environ["TF_USE_LEGACY_KERAS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
