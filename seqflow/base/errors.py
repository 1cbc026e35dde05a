"""The error that is the user's to mend."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in input or usage. The message gives the cause and the remedy; the exit status is 2."""


class Cancelled(KeyboardInterrupt):
    """The run was cancelled in Prefect's UI."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, or nothing when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
