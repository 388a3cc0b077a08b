"""A Python function as the engine sees it: a tool's definition, and calls that give text."""

from __future__ import annotations

import inspect
import json
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ._errors import InputError
from ._json import encode
from ._signature import Signature, innermost
from ._tool import Tool, ToolSettings, current_key
from ._version import version_of

_THREADS = 64
_TASKS = 1024


class Reply(NamedTuple):
    text: str
    is_error: bool = False


class Function:
    def __init__(self, function: Callable[..., Any], *, is_step: bool) -> None:
        """Without `@tool`, a step counts as idempotent and a model's tool does not."""
        if isinstance(function, Tool):
            self.target, self.settings = function.function, function.settings
        else:
            self.target, self.settings = function, ToolSettings(idempotent=is_step)
        self.is_step, self.is_tool = is_step, not is_step
        """Whether a step calls it, and whether a model does. A flow may use it both ways."""
        inner = innermost(self.target)
        own_name = getattr(self.target, "__name__", None) or inner.__name__
        self.name: str = self.settings.name or own_name
        self.description = self.settings.description or inspect.getdoc(inner) or ""
        self.signature = Signature(self.target, self.name)
        self.is_async = inspect.iscoroutinefunction(self.target) or inspect.iscoroutinefunction(
            inner
        )
        self.max_concurrency = self.settings.max_concurrency or (
            _TASKS if self.is_async else _THREADS
        )
        if self.max_concurrency < 1 or not 0 < self.settings.timeout_seconds <= 86_400:
            raise InputError(
                f"`{self.name}` needs a `max_concurrency` above 0, "
                "and `timeout_seconds` above 0 and up to 86400"
            )

    def definition(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            # A step gets the row's values as they are, as if it had been called directly.
            "parameters": self.signature.schema(for_step=self.is_step)
            if self.is_tool
            else {"type": "object"},
            "idempotent": self.settings.idempotent,
            "version": version_of(self.target),
            "timeout_seconds": self.settings.timeout_seconds,
            "max_concurrency": self.max_concurrency,
        }

    def call(self, arguments: dict[str, Any], key: str) -> Reply | Awaitable[Any]:
        """Raises nothing. What an async function returns goes to `finish`."""
        current_key.set(key)
        try:
            given = self.signature.without_nulls(arguments) if self.is_step else arguments
            positional, keywords = self.signature.bind(given)
            value = self.target(*positional, **keywords)
            return value if inspect.isawaitable(value) else self._reply(value)
        except BaseException as error:
            return _failure(error)

    async def finish(self, pending: Awaitable[Any], key: str) -> Reply:
        current_key.set(key)
        try:
            return self._reply(await pending)
        except (Exception, SystemExit) as error:
            return _failure(error)

    def _reply(self, value: Any) -> Reply:
        """The engine parses a step's result if it is JSON, so text such as `42` is quoted."""
        if type(value) is str and not (self.is_step and _is_json(value)):
            return Reply(value)
        return Reply(encode(value))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _failure(error: BaseException) -> Reply:
    """The exception comes first, since a row's error message keeps only the start."""
    summary = "".join(traceback.format_exception_only(error)).strip()
    frames = error.__traceback__ and (error.__traceback__.tb_next or error.__traceback__)
    details = "".join(traceback.format_exception(type(error), error, frames))
    return Reply(f"{summary}\n\n{details}", is_error=True)
