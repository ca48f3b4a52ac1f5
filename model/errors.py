"""Faults of the user's input. Each message names the cause and the way out."""


class Error(Exception):
    """Base of every error that the user's input can cause."""


class LoadError(Error):
    """A file cannot be read as a model."""


class SaveError(Error):
    """A file cannot be written. What was on disk is unchanged."""


class EditError(Error):
    """An edit names something that does not exist, or asks for an illegal value."""


class PassError(Error):
    """A pass cannot run on this model. The model is unchanged."""


class PassUsageError(PassError):
    """There is no such pass or option, or an option has a bad value."""


class DataError(Error):
    """A tensor's values cannot be read."""
