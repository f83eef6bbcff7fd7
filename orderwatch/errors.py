"""Errors that a user can fix. Each message names the cause and the fix, and is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class OrderwatchError(Exception):
    """Something the user can put right."""


class ConfigError(OrderwatchError):
    """A setting or option is wrong."""


class InputError(OrderwatchError):
    """A file or value cannot be read."""


class AmbiguityError(InputError):
    """A value can be read in two ways, and nothing settles which."""


class SourceError(OrderwatchError):
    """Another system that orders are fetched from does not answer as it should."""


class StorageError(OrderwatchError):
    """The database cannot be opened or written."""


class DetectorError(OrderwatchError):
    """A detector breaks its contract."""


class AlertError(OrderwatchError):
    """An alert was not delivered. It was `refused` if the fault is with that one alert."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused


class ConflictError(OrderwatchError):
    """Someone else changed the same thing first."""


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or lists them all."""
    options = list(choices)
    if nearest := get_close_matches(wrong, options, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(options)}."
