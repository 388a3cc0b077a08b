"""One request to the engine, from its first line to its last message, blocking or async."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Mapping
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Literal

from . import _progress
from ._child import Child, Message
from ._errors import FailedRowsWarning, InputError, InputWarning, Paused, warn
from ._inputs import Input
from ._json import encode, utf8
from ._request import Request
from ._results import Result, Results

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Command = Literal["run", "submit", "estimate"] | dict[str, str]

# On Windows, Ctrl-C does not end a wait, so no wait is longer than this.
_WAIT_SECONDS = 0.2


class Session:
    def __init__(
        self,
        variables: Mapping[str, str],
        command: Command,
        request: Request,
        rows: Input | None,
        *,
        is_stream: bool = False,
    ) -> None:
        """A stream gets its results in input order, and no faster than it takes them."""
        self._variables, self.request, self._rows = variables, request, rows
        self._is_stream = is_stream
        wants_bar = _progress.is_watched() if request.progress is None else request.progress
        self._bar = _progress.Bar() if wants_bar else None
        self._header = {
            "command": command,
            "flags": request.flags,
            "job": request.job,
            "functions": [function.definition() for function in request.functions.values()],
            "is_stream": is_stream,
            "wants_progress": bool(wants_bar),
        }
        self._is_sent = self._has_exited = False
        self._kept: dict[int, Result] = {}
        self._warned: set[str] = set()
        self._failures = 0
        self._first_failure: Result | None = None
        self.report: dict[str, Any] = {}
        """The job as it was at the end, or the estimate."""

    def batches(self) -> Generator[list[Result], None, None]:
        """Leaving early, as on Ctrl-C, pauses the job once the calls in flight are stored."""
        messages: SimpleQueue[Message] = SimpleQueue()

        def receive() -> Message:
            while True:
                try:
                    return messages.get(timeout=_WAIT_SECONDS)
                except Empty:
                    continue

        child = self._start(None, messages.put)
        try:
            for _ in self._send(child):
                pass
            while not self._has_exited:
                if batch := self._handle(child, *receive()):
                    yield batch
        finally:
            # At the interpreter's exit no thread is left to listen, and the child stops by itself.
            if not self._has_exited and not sys.is_finalizing():
                try:
                    self._stop(child)
                    while not self._track(*receive()):
                        pass
                finally:
                    child.kill()

    async def abatches(self) -> AsyncGenerator[list[Result], None]:
        """As `batches`. Async functions run on the caller's loop."""
        import asyncio

        loop = asyncio.get_running_loop()
        messages: asyncio.Queue[Message] = asyncio.Queue()

        def deliver(message: Message) -> None:
            loop.call_soon_threadsafe(messages.put_nowait, message)

        child = self._start(loop, deliver)
        try:
            for _ in self._send(child):
                await asyncio.sleep(0)
            while not self._has_exited:
                if batch := self._handle(child, *await messages.get()):
                    yield batch
        finally:
            if not self._has_exited:
                # Should this wait be cancelled too, the child still stops as it was told to.
                self._stop(child)
                while not self._track(*await messages.get()):
                    pass

    def wait(self) -> dict[str, Any]:
        """Runs to the end, and returns the report."""
        for _ in self.batches():
            pass
        return self.report

    def results(self) -> Results:
        """Once the job is at rest: raises if it has paused, and warns if rows have failed."""
        job = self.report
        frame = self._rows.frame if self._rows and not job["reduces"] else None
        results = Results((self._kept[index] for index in sorted(self._kept)), job, frame)
        if job["state"] == "paused":
            reason = job["waiting_on"] or job["error"]
            done = f"{job['progress']['succeeded']:,} of {job['progress']['chunks']:,} rows"
            change = " with a larger `budget_usd`" if reason["code"] == "budget" else ""
            message = (
                f"paused with {done} done: {reason['message']}. "
                f"Repeating the call{change} resumes the job"
            )
            raise Paused(message, reason["code"], results)
        self._count_failures(results.failed)
        if warning := self._failure_warning():
            warn(warning, FailedRowsWarning)
        return results

    def _start(self, loop: AbstractEventLoop | None, deliver: Callable[[Message], None]) -> Child:
        runner = None
        if self.request.functions:
            from ._runner import Runner

            runner = Runner(self.request.functions.values(), loop)
        return Child(self._variables, runner, deliver)

    def _send(self, child: Child) -> Iterator[None]:
        """Yields between pieces. Reads rows on the caller's thread, as a database cursor needs."""
        try:
            header = encode(self._header)
        except TypeError as error:
            raise InputError(f"an option is of the wrong type: {error}") from None
        child.write(utf8(header + "\n"))
        for piece in self._rows.pieces() if self._rows else [b"\n"]:
            yield
            if not child.write(piece):
                break
        self._is_sent = True

    def _stop(self, child: Child) -> None:
        if self._is_sent:
            child.send("stop")
        else:
            child.kill()

    def _handle(self, child: Child, kind: str, body: Any) -> list[Result] | None:
        if self._track(kind, body):
            if body:
                raise self._explained(body)
            return None
        if kind in ("started", "end"):
            self._pass_on_warnings(body)
        if self._is_stream and kind in ("results", "progress"):
            child.send("next")
        if kind != "results":
            return None
        batch = [Result(index, status, output, line) for (index, status, output), line in body]
        if any(self.request.models):
            for result in batch:
                result._make_instances(self.request.models)
        if self._is_stream:
            self._count_failures([result for result in batch if result.status == "failed"])
            return batch
        # A row that is retried comes again, and the later result wins.
        self._kept.update((result.index, result) for result in batch)
        return None

    def _track(self, kind: str, body: Any) -> bool:
        """Updates the report and the bar, even during a stop. True once the child has exited."""
        if kind == "end":
            self.report = body
        if self._bar and kind in ("started", "progress", "end") and "progress" in body:
            self._bar.show(body, is_last=kind == "end")
        self._has_exited = kind == "exit"
        if self._bar and self._has_exited:
            self._bar.close()
        return self._has_exited

    def _explained(self, error: Exception) -> Exception:
        refusals = ("unknown tool", "may not use the tool")
        if any(
            f"{it} `{name}`" in str(error) for it in refusals for name in self.request.functions
        ):
            return InputError(
                f"{error}. Workers elsewhere cannot call this process's functions; "
                "serve them with pm.asgi_app, whose `settings` gives their definitions"
            )
        return error

    def _pass_on_warnings(self, job: dict[str, Any]) -> None:
        for warning in job.get("warnings") or ():
            if warning not in self._warned:
                self._warned.add(warning)
                warn(warning, InputWarning)

    def _count_failures(self, failed: list[Result]) -> None:
        self._failures += len(failed)
        self._first_failure = self._first_failure or next(iter(failed), None)

    def _failure_warning(self) -> str | None:
        job, first = self.report, self._first_failure
        failures = max(self._failures, job["progress"]["failed"])
        if job["state"] == "canceled":
            return "the job was canceled, so some rows may have no answer"
        if failures:
            example = f", such as row {first.index}: {first.error}" if first else ""
            return f"{failures:,} of {job['progress']['chunks']:,} rows failed{example}"
        return job["error"]["message"] if job["error"] else None
