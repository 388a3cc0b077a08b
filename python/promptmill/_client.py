"""The calls that users make."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _program
from ._errors import KEYWORDS, InputError
from ._inputs import Input, Inputs
from ._request import Request
from ._results import Results
from ._session import Command, Session
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Options

_FLAGS = {keyword: flag for flag, keyword in KEYWORDS.items()}


class Client:
    """Runs jobs on a server, or without a `url` wherever the settings say: by default, here."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        config: str | os.PathLike[str] | None = None,
    ) -> None:
        """Each argument replaces a variable: PROMPTMILL_URL, _API_KEY and _CONFIG."""
        given = {"PROMPTMILL_URL": url, "PROMPTMILL_API_KEY": api_key, "PROMPTMILL_CONFIG": config}
        self._variables = {name: os.fspath(value) for name, value in given.items() if value}

    @overload
    def run(
        self, inputs: Inputs, /, *, dry_run: Literal[False] = False, **options: Unpack[Options]
    ) -> Results: ...
    @overload
    def run(
        self, inputs: Inputs, /, *, dry_run: Literal[True], **options: Unpack[Options]
    ) -> dict[str, Any]: ...
    def run(
        self, inputs: Inputs, /, *, dry_run: bool = False, **options: Unpack[Options]
    ) -> Results | dict[str, Any]:
        """Runs a job to its end. After an interruption, repeat the call to resume the job.

        A string is a row, and a `Path` is a file or a folder. A row that fails raises nothing.
        A `dry_run` calls nothing, and returns estimates such as `chunks` and `cost_usd`.

        Raises:
            InputError: Before any call, if the input or an option is at fault.
            Paused: If the job cannot go on for now, as on reaching its budget.
        """
        session = self._session("estimate" if dry_run else "run", inputs, options)
        session.wait()
        return session.report if dry_run else session.results()

    @overload
    async def arun(
        self, inputs: Inputs, /, *, dry_run: Literal[False] = False, **options: Unpack[Options]
    ) -> Results: ...
    @overload
    async def arun(
        self, inputs: Inputs, /, *, dry_run: Literal[True], **options: Unpack[Options]
    ) -> dict[str, Any]: ...
    async def arun(
        self, inputs: Inputs, /, *, dry_run: bool = False, **options: Unpack[Options]
    ) -> Results | dict[str, Any]:
        """As `run`. Async functions run on the caller's loop, and cancelling pauses the job."""
        session = self._session("estimate" if dry_run else "run", inputs, options)
        async for _ in session.abatches():
            pass
        return session.report if dry_run else session.results()

    def stream(self, inputs: Inputs, /, **options: Unpack[Options]) -> Stream:
        """As `run`, but yields each result as soon as those before it are there, and keeps none."""
        return Stream(self._session("run", inputs, options, is_stream=True))

    def submit(self, inputs: Inputs, /, **options: Unpack[Options]) -> Job:
        """Stores a job for workers, and returns at once."""
        session = self._session("submit", inputs, {**options, "progress": False})
        return Job(self, session.wait(), session.request)

    def job(self, job_id: str) -> Job:
        return Job(self, self._ask("status", job_id))

    def jobs(
        self, *, state: str | None = None, user_id: str | None = None, limit: int = 50
    ) -> list[Job]:
        """Newest first."""
        jobs: list[Job] = []
        after = None
        while len(jobs) < limit:
            wanted = min(limit - len(jobs), 1000)
            page = self._ask("jobs", state=state, user_id=user_id, limit=wanted, after=after)
            jobs += [Job(self, job) for job in page["jobs"]]
            if not (after := page["next"]):
                break
        return jobs

    def _session(
        self,
        command: Command,
        inputs: Inputs,
        options: Mapping[str, Any],
        *,
        is_stream: bool = False,
    ) -> Session:
        if "dry_run" in options:
            raise InputError("for a dry run, give `dry_run=True` to `run` or `arun`")
        request, rows = Request(options), Input(inputs, options.get("limit"))
        return Session(self._variables, command, request, rows, is_stream=is_stream)

    def _ask(self, command: str, *ids: str, **options: object) -> dict[str, Any]:
        flags = [
            f"--{_FLAGS.get(name, name).replace('_', '-')}={value}"
            for name, value in options.items()
            if value is not None
        ]
        report: dict[str, Any] = _program.ask([command, *flags, "--", *ids], self._variables)
        return report


class Job:
    """A stored job, as it was when last looked at. The methods that steer it also refresh it."""

    def __init__(self, client: Client, raw: dict[str, Any], request: Request | None = None) -> None:
        self._client = client
        self._request = request
        self.raw = raw
        """The job as `promptmill status --json` has it."""

    @property
    def id(self) -> str:
        return str(self.raw["job_id"])

    job_id = id

    @property
    def state(self) -> str:
        """`queued`, `running`, `paused`, `succeeded`, `failed` or `canceled`."""
        return str(self.raw["state"])

    @property
    def progress(self) -> dict[str, Any]:
        """Counts such as `chunks`, `succeeded` and `failed`."""
        return dict(self.raw["progress"])

    @property
    def cost_usd(self) -> float | None:
        cost: float | None = self.raw["usage"]["cost_usd"]
        return cost

    def results(self, *, progress: bool | None = None) -> Results:
        """Waits until the job ends. It raises and warns as `run` does, but never pauses the job."""
        session = self._session(progress, is_stream=False)
        self.raw = session.wait()
        return session.results()

    def stream(self, *, progress: bool | None = None) -> Stream:
        return Stream(self._session(progress, is_stream=True))

    def transcript(self, index: int) -> list[dict[str, Any]]:
        """The calls that this row has made: prompts, answers and tool results."""
        return list(self._client._ask("transcript", self.id, str(index))["calls"])

    def refresh(self) -> Job:
        return self._steer("status")

    def pause(self) -> Job:
        return self._steer("pause")

    def resume(
        self,
        *,
        budget_usd: float | None = None,
        provider: str | None = None,
        model: str | None = None,
    ) -> Job:
        return self._steer("resume", budget_usd=budget_usd, provider=provider, model=model)

    def retry(
        self,
        *,
        model: str | None = None,
        provider: str | None = None,
        max_tokens: int | None = None,
    ) -> Job:
        """Runs the failed rows again."""
        return self._steer("retry", model=model, provider=provider, max_tokens=max_tokens)

    def cancel(self) -> Job:
        return self._steer("cancel")

    def delete(self) -> None:
        self._steer("delete")

    def _steer(self, command: str, **options: object) -> Job:
        self.raw = self._client._ask(command, self.id, **options)
        return self

    def _session(self, progress: bool | None, *, is_stream: bool) -> Session:
        request = Request({"progress": progress})
        if self._request:
            request.models = self._request.models
        variables = self._client._variables
        return Session(variables, {"results": self.id}, request, None, is_stream=is_stream)

    def __repr__(self) -> str:
        done, total = self.progress["succeeded"], self.progress["chunks"]
        return f"<Job {self.id}: {self.state}, {done:,} of {total:,} rows done>"


_default = Client()
run = _default.run
arun = _default.arun
stream = _default.stream
