"""The clock of a design, which a model does not name."""

DEFAULT_CLOCK_NS = 10.0
