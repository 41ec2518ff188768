"""The errors that users can cause. Each message is one line that names the cause."""


class WhisperdecError(Exception):
    """Base of every error that whisperdec raises on purpose."""


class AudioError(WhisperdecError):
    """A recording is missing, unreadable or holds no audio."""


class ModelError(WhisperdecError):
    """A checkpoint cannot be found, fetched or read."""


class OptionError(WhisperdecError, ValueError):
    """An option has a value that cannot be honoured."""


class TextError(WhisperdecError):
    """A saved transcript, script or subtitle file cannot be read."""


class OverwriteError(OptionError):
    """An output would take the place of a file that must not be lost."""


class KeptError(OverwriteError):
    """The output is read-only or was edited. With `--resume` it counts as done."""
