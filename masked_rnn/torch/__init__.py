"""The policy network. It imports only torch and numpy; start reading at model.py."""

FRAMEWORK = "torch"
ONNX_CONVERTER = "onnxscript"
