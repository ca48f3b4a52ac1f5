"""Standard ONNX ops, as the installed onnx package defines them."""
