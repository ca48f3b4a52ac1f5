"""The ops of QONNX."""
