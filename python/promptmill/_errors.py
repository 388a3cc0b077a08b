"""Exceptions and warnings."""

from __future__ import annotations

import re
import sys
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._results import Results

# The flags whose keyword is more than the flag with underscores.
KEYWORDS = {
    "budget": "budget_usd",
    "chunk_deadline": "chunk_deadline_seconds",
    "idle_timeout": "idle_timeout_seconds",
    "param": "params",
    "timeout": "timeout_seconds",
    "webhook": "webhook_url",
}
_SWITCHES = {"allow_truncated", "batch", "fresh", "skip_unreadable"}


class Error(Exception):
    """The base of this package's exceptions. The message gives the cause, then the remedy."""


class InputError(Error, ValueError):
    """The input or an option is at fault. No call was made."""


class Paused(Error):
    """The job has paused, for example on reaching its budget. Repeat the call to resume it."""

    def __init__(self, message: str, code: str, results: Results) -> None:
        super().__init__(message)
        self.code = code
        """Why, such as `budget` or `invalid_api_key`."""
        self.results = results
        """What is done. From `stream`, it holds no rows, since those have been yielded."""

    def __reduce__(self) -> tuple[type[Paused], tuple[str, str, Results]]:
        return Paused, (str(self), self.code, self.results)


class FailedRowsWarning(UserWarning):
    """A job has ended with rows that have no answer."""


class InputWarning(UserWarning):
    """Reading the input found something that may not be what was meant, such as a skipped file."""


def with_keywords(message: str) -> str:
    """Rewrites an error that the program has printed, so that `--max-tokens` reads `max_tokens`.

    The messages in jobs and results need no rewriting, since they name no flags.
    """

    def keyword(flag: re.Match[str]) -> str:
        if not flag[1]:
            return flag[0]
        name = flag[1].replace("-", "_")
        return f"{name}=True" if name in _SWITCHES else f"`{KEYWORDS.get(name, name)}`"

    message = re.sub(r"'(--[a-z-]+) <[A-Z_]+>'", r"\1", message)
    # A whole command, which the user is to type as it is, matches first and is left alone.
    flags = r"`promptmill [^`]*`|(?<![\w`'\"-])--([a-z][a-z-]*)"
    return re.sub(flags, keyword, message).replace("the command resumes", "the call resumes")


def warn(message: str, category: type[Warning]) -> None:
    """Warns at the line that called into this package, each time.

    `warnings.warn` would stay silent when a second run from that line fails in the same way.
    """
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "<unknown>")
    warnings.warn_explicit(message, category, frame.f_code.co_filename, frame.f_lineno, module)
