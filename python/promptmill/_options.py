"""The keywords of a job and of a step. The engine checks them, so any other is passed on too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from datetime import datetime

    from pydantic import BaseModel
    from typing_extensions import Unpack


class _ModelOptions(TypedDict, total=False):
    prompt: str | None
    """A template over a row's columns, or over a string or a document's chunk as `{{text}}`."""
    prompt_file: str | PathLike[str] | None
    system: str | None
    system_file: str | PathLike[str] | None
    model: str | None
    provider: str | None
    fallback: Sequence[str | Mapping[str, str]] | str | None
    """Where calls go while the first choice is down, each as `provider` or `provider:model`."""
    max_tokens: int | None
    params: Mapping[str, Any] | None
    """Further fields of each request, such as `temperature`."""
    schema: type[BaseModel] | Mapping[str, Any] | PathLike[str] | None
    choices: Sequence[str] | None
    tools: Sequence[Callable[..., Any] | str] | None
    """Functions, or names of tools in the settings, that the model may call until it answers."""
    max_turns: int | None


class StepOptions(_ModelOptions, total=False):
    """The keywords of `Step`."""

    when: str | None
    """A Jinja expression. The step is skipped unless it is true."""
    each: str | None
    """A Jinja expression that gives a list. The step runs once for each `item`."""
    tool: Callable[..., Any] | str | None
    """In place of a model: a function to call, or the name of a tool in the settings."""
    arguments: Mapping[str, Any] | None
    """Templates. By default, each of a function's parameters gets the value of that name."""


class Step:
    """One step of a flow. It sees the row's columns and earlier steps by name."""

    def __init__(self, **options: Unpack[StepOptions]) -> None:
        self.options = options

    def __repr__(self) -> str:
        return f"Step({', '.join(f'{name}={value!r}' for name, value in self.options.items())})"


class Options(_ModelOptions, total=False):
    """The keywords of `run`, `arun`, `stream` and `submit`. None means the default."""

    name: str | None
    """A name for the job, shown in listings. By default, its input's name."""
    steps: Mapping[str, Step | Callable[..., Any] | Mapping[str, Any]] | None
    flow: str | PathLike[str] | None
    """A TOML file of steps."""
    reduce: str | None
    allow_truncated: bool
    chunk_size: int | None
    limit: int | None
    encoding: str | None
    skip_unreadable: bool
    concurrency: int | None
    rpm: int | None
    tpm: int | None
    timeout_seconds: float | None
    idle_timeout_seconds: float | None
    max_attempts: int | None
    chunk_deadline_seconds: float | None
    queue: str | None
    run_at: datetime | str | None
    deadline: datetime | str | None
    budget_usd: float | None
    batch: bool
    """Use the provider's Batch API: half the price, and answers within a day."""
    price: tuple[float, float] | Mapping[str, float] | None
    """USD per million input and output tokens."""
    fresh: bool
    """Reuse no earlier answer."""
    user_id: str | None
    webhook_url: str | None
    metadata: Mapping[str, Any] | None
    progress: bool | None
    """Whether to show a bar. By default there is one in a notebook and on a terminal."""
