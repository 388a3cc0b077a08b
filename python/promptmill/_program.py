"""Finding and starting the `promptmill` program."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import Error, InputError, with_keywords

_EXIT_USAGE = 2


def find_binary() -> str:
    """The one in `PROMPTMILL_BIN`, or else the one that was installed with this package."""
    if named := os.environ.get("PROMPTMILL_BIN"):
        return named
    import sysconfig
    from pathlib import Path

    name = "promptmill.exe" if sys.platform == "win32" else "promptmill"
    packages = Path(__file__).parent.parent
    # Beside the package for `pip install --target`. Otherwise under the prefix that holds the
    # package, which need not be this interpreter's.
    prefix_depth = 1 if sys.platform == "win32" else 2
    folders = [packages / "bin"]
    for prefix in packages.parents[: prefix_depth + 1]:
        folders += [prefix / "bin", prefix / "Scripts"]
    folders.append(Path(sysconfig.get_path("scripts")))
    for folder in folders:
        if (folder / name).is_file():
            return str(folder / name)
    raise Error("the promptmill program is missing; reinstall the package, or set PROMPTMILL_BIN")


def start(arguments: Sequence[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Starts it apart from the terminal's Ctrl-C, so that this process decides how it stops."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    binary = find_binary()
    try:
        return subprocess.Popen(
            [binary, *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **variables},
            start_new_session=True,
            creationflags=flags,
        )
    except OSError as error:
        raise Error(f"cannot start {binary}: {error.strerror}; check PROMPTMILL_BIN") from None


def ask(arguments: Sequence[str], variables: Mapping[str, str]) -> Any:
    """Runs a short command, and returns its report."""
    with start(["--json", *arguments], variables) as process:
        report, log = process.communicate()
    if process.returncode:
        raise error_of(process.returncode, log)
    return json.loads(report)


def error_of(status: int, log: bytes) -> Error:
    """From the program's exit status and the end of its standard error."""
    text = log.decode(errors="replace").strip()
    _, found, message = f"\n{text}".rpartition("\nerror: ")
    if not found:
        return Error(
            f"promptmill ended unexpectedly, with status {status}; "
            f"repeating the call resumes the job\n{text}".strip()
        )
    message = with_keywords(message.partition("\n\nFor more information")[0])
    return InputError(message) if status == _EXIT_USAGE else Error(message)
