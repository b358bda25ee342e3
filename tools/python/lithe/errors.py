"""The exceptions that Lithe raises."""


class Error(Exception):
    """A model, an artifact or an input is invalid. The message has the location and the cause."""


class CancelledError(Error):
    """A run was cancelled, or timed out."""


class OutOfMemoryError(Error):
    """A run needed more memory than its limit, or than the system could allocate."""
