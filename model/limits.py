"""The most that is accepted from a file. docs/files.md states the same figures."""

MOST_NODES = 1_000_000
MOST_NESTING = 32  # subgraphs inside subgraphs; onnx itself reads no more
MOST_PARTITION_DEPTH = 8
MOST_TENSOR_BYTES = 16 << 30
MOST_JSON_BYTES = 64 << 20
