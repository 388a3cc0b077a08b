"""A progress bar, in a notebook's cell or on a terminal."""

from __future__ import annotations

import sys
import time
from typing import Any

_SECONDS_BETWEEN_DRAWS = 0.1
_BAR_CHARS = 24


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def is_watched() -> bool:
    """Whether a person is likely to see a bar."""
    return _is_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class Bar:
    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None
        self._drawn_at = 0.0
        self._waiting_on: object = None
        self._display: Any = None
        self._width = 0

    def show(self, job: dict[str, Any], *, is_last: bool = False) -> None:
        now = time.monotonic()
        is_news = is_last or job["waiting_on"] != self._waiting_on
        if now - self._drawn_at < _SECONDS_BETWEEN_DRAWS and not is_news:
            return
        self._drawn_at, self._waiting_on = now, job["waiting_on"]
        progress = job["progress"]
        done, total = progress["succeeded"] + progress["failed"], progress["chunks"]
        # What an earlier run has done says nothing about the speed.
        began, done_then = self._first = self._first or (now, done)
        parts = [f"{done:,}/{total:,}"]
        if done_then < done < total:
            rate = (done - done_then) / (now - began)
            minutes, seconds = divmod(round((total - done) / rate), 60)
            parts.append(f"{rate:,.1f}/s  {minutes}:{seconds:02} left")
        if progress["failed"]:
            parts.append(f"{progress['failed']:,} failed")
        if (cost := job["usage"]["cost_usd"]) is not None:
            parts.append(f"${cost:,.4f}")
        if steps := job.get("steps"):
            parts.append(", ".join(f"{step['name']} {step['succeeded']:,}" for step in steps))
        if job["waiting_on"]:
            state = "paused" if job["state"] == "paused" else "waiting"
            parts.append(f"{state}: {job['waiting_on']['message']}")
        draw = self._draw_in_cell if _is_notebook() else self._draw_on_terminal
        draw(done / max(total, 1), "  ".join(parts))

    def close(self) -> None:
        """Clears a terminal's line. A notebook keeps its bar."""
        if self._width:
            print("\r" + " " * self._width, end="\r", file=sys.stderr, flush=True)

    def _draw_in_cell(self, share: float, text: str) -> None:
        from html import escape

        bar = f'<progress value="{share:.3f}"></progress>'
        forms = {"text/html": f"{bar} <code>{escape(text)}</code>", "text/plain": text}
        if self._display is None:
            display = sys.modules["IPython.display"].display
            self._display = display(forms, raw=True, display_id=True)
        else:
            self._display.update(forms, raw=True)

    def _draw_on_terminal(self, share: float, text: str) -> None:
        from shutil import get_terminal_size

        bar = ("#" * int(share * _BAR_CHARS)).ljust(_BAR_CHARS, "-")
        # A provider's words must not be able to steer the terminal.
        text = "".join(character if character.isprintable() else " " for character in text)
        line = f"{bar} {text}"[: get_terminal_size().columns - 1].ljust(self._width)
        self._width = len(line)
        print("\r" + line, end="", file=sys.stderr, flush=True)
