"""The domains under which QONNX ops are found."""

GENERAL = "qonnx.custom_op.general"
CHANNELS_LAST = "qonnx.custom_op.channels_last"
# Older exports, with the domain that took their place.
RETIRED = {"onnx.brevitas": GENERAL, "finn.custom_op.general": GENERAL}
