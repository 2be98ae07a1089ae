"""The error for what a caller can mend."""


class RecommenderError(ValueError):
    """A log, a setting or a saved model cannot be used. The message names the cause."""
