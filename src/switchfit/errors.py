"""What switchfit raises and warns."""


class InputError(ValueError):
    """Data, a file or an argument cannot be used. The message names the cause and the remedy."""


class FitWarning(UserWarning):
    """A model came back, but something about it should not be trusted."""
