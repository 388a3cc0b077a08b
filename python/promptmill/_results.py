"""A job's results."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from . import _frames, _table
from ._json import encode

if TYPE_CHECKING:
    import pandas
    import polars


Status = Literal["succeeded", "failed", "canceled"]


class Failure(NamedTuple):
    """Why a row has no answer."""

    code: str
    """For programs, such as `timeout`. Codes never change."""
    message: str
    step: str | None = None
    """The step that failed, in a flow."""
    traceback: str | None = None
    """If a Python function raised an exception."""

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Models(NamedTuple):
    """The Pydantic models that answers are to be instances of."""

    answer: Any = None
    steps: Mapping[str, Any] = {}


class Result:
    """One row's answer or error."""

    __slots__ = ("_instances", "_line", "_raw", "index", "output", "status")

    def __init__(self, index: int, status: Status, output: str | None, line: bytes) -> None:
        self.index = index
        """Its position in the input, from 0."""
        self.status = status
        self.output = output
        """The answer. A failed row keeps whatever was generated, or its function's traceback."""
        self._line = line
        self._raw: dict[str, Any] | None = None
        self._instances: dict[str, Any] | None = None

    @property
    def raw(self) -> dict[str, Any]:
        """The result as the command line's JSONL has it."""
        if self._raw is None:
            self._raw = json.loads(self._line)
        return self._raw

    def _make_instances(self, models: Models) -> None:
        """A model's own validators can reject what its JSON Schema allows."""
        parsed, steps, step = self.parsed, dict(self.steps), None
        try:
            for step, model in models.steps.items():
                if steps.get(step) is not None:
                    steps[step] = _instance(model, steps[step])
            if models.answer and parsed is not None:
                parsed = _instance(models.answer, parsed)
        except ValueError as error:
            parsed, self.status = None, "failed"
            failure = {"code": "invalid_answer", "message": str(error), "step": step}
            self.raw.update(status=self.status, error=self.raw["error"] or failure)
        self._instances = {"parsed": parsed, "steps": steps}

    @property
    def id(self) -> Any:
        """The row's `id` or `custom_id` column."""
        return self.raw["id"]

    @property
    def source(self) -> str:
        """The file that it came from, or `rows`."""
        return str(self.raw["source"])

    @property
    def input(self) -> Any:
        """The row, or `{"text": ...}` for a document's chunk."""
        return self.raw["input"]

    @property
    def parsed(self) -> Any:
        """With a schema: the answer as JSON, or as an instance of the Pydantic model."""
        return (self._instances or self.raw).get("parsed")

    @property
    def steps(self) -> dict[str, Any]:
        """Each step's value, in a flow."""
        return (self._instances or self.raw).get("steps") or {}

    @property
    def error(self) -> Failure | None:
        if not (error := self.raw["error"]):
            return None
        output = self.output or ""
        traceback = output if "Traceback (most recent call last)" in output else None
        return Failure(error["code"], error["message"], error.get("step"), traceback)

    @property
    def usage(self) -> dict[str, int]:
        """Its `input_tokens` and `output_tokens`."""
        return dict(self.raw["usage"])

    @property
    def cost_usd(self) -> float | None:
        """None if the model has no price."""
        cost: float | None = self.raw["cost_usd"]
        return cost

    @property
    def reused(self) -> bool:
        """Whether it was taken from an earlier job, at no cost."""
        return bool(self.raw["reused"])

    @property
    def provider(self) -> str | None:
        """Of the call that answered it, as are `model` and `latency_ms`."""
        return self.raw.get("provider")

    @property
    def model(self) -> str | None:
        return self.raw.get("model")

    @property
    def latency_ms(self) -> int | None:
        return self.raw.get("latency_ms")

    def __repr__(self) -> str:
        outcome = f"error={str(self.error)!r}" if self.error else f"output={self.output!r}"
        return f"Result(index={self.index}, status={self.status!r}, {outcome})"


def _instance(model: Any, value: Any) -> Any:
    """Goes through JSON, in which even a strict model takes a date as text."""
    is_each = isinstance(value, list) and not getattr(model, "__pydantic_root_model__", False)
    if is_each:
        return [_instance(model, item) for item in value]
    return model.model_validate_json(encode(value))


class Results(Sequence[Result]):
    """A job's results, in input order."""

    def __init__(self, results: Iterable[Result], job: dict[str, Any], frame: Any = None) -> None:
        self._results = list(results)
        self._frame = frame
        self.job = job
        """The job as it was at the end, as `promptmill status --json` has it."""

    @property
    def job_id(self) -> str:
        return str(self.job["job_id"])

    @property
    def outputs(self) -> list[str | None]:
        """The answers, each at its row's position. None where a row has none."""
        outputs: list[str | None] = [None] * (self._results[-1].index + 1 if self else 0)
        for result in self._results:
            if result.status == "succeeded":
                outputs[result.index] = result.output
        return outputs

    @property
    def failed(self) -> list[Result]:
        """The results whose status is `failed`."""
        return [result for result in self._results if result.status == "failed"]

    @property
    def cost_usd(self) -> float | None:
        """Of the whole job, earlier runs of it included. None if the model has no price."""
        cost: float | None = self.job["usage"]["cost_usd"]
        return cost

    def to_pandas(self) -> pandas.DataFrame:
        """The input's columns, a column for each step, `output`, `error` and a schema's fields.

        A frame that was the input comes back with its index, order and dtypes.
        """
        table: pandas.DataFrame = _frames.to_pandas(self._frame, *self._columns())
        return table

    def to_polars(self) -> polars.DataFrame:
        """As `to_pandas`."""
        table: polars.DataFrame = _frames.to_polars(self._frame, *self._columns())
        return table

    def _columns(self) -> tuple[list[int], dict[str, list[Any]]]:
        given = None if self._frame is None else _frames.column_names(self._frame)
        return [result.index for result in self], _table.columns(self._results, given)

    @overload
    def __getitem__(self, at: int) -> Result: ...
    @overload
    def __getitem__(self, at: slice) -> list[Result]: ...
    def __getitem__(self, at: int | slice) -> Result | list[Result]:
        return self._results[at]

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def _summary(self) -> str:
        cost = "" if self.cost_usd is None else f", ${self.cost_usd:,.4f}"
        if saved := self.job.get("saved_usd"):
            cost += f" (batches saved ${saved:,.4f})"
        return f"{len(self):,} results, {len(self.failed):,} failed{cost}"

    def __repr__(self) -> str:
        return f"<Results of {self.job_id}: {self._summary()}>"

    def _repr_html_(self) -> str:
        return _table.as_html(self._results, self._summary())
