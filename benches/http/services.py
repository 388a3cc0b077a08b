"""Starts each contender, with its worker, on a rig of the race's."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rig import Process, Rig, await_listener, free_port


@dataclass
class Service:
    port: int
    process: Process
    key: str = "unchecked"


def promptmill(rig: Rig, *flags: object) -> Service:
    """With a key, as it would be deployed. The other stack checks none."""
    binary, port = os.environ["PROMPTMILL_BIN"], free_port()
    rig.env["PROMPTMILL_MODEL"] = "mock"
    create = [binary, "keys", "create", "--tenant", "bench"]
    made = subprocess.run(create, env=rig.env, cwd=rig.folder, capture_output=True, check=True)
    process = rig.start(binary, "serve", "--listen", f"127.0.0.1:{port}", *flags)
    await_listener(port, "promptmill")
    return Service(port, process, made.stdout.decode().strip())


def fastapi(rig: Rig) -> Service:
    """One web process a core, and a Redis that has each write on disk before it answers."""
    redis_port, port = free_port(), free_port()
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    rig.start("redis-server", "--bind", "127.0.0.1", "--port", redis_port, *durable)
    await_listener(redis_port, "Redis")
    rig.env["REDIS_URL"] = f"redis://127.0.0.1:{redis_port}"
    rig.env["PYTHONPATH"] = str(Path(__file__).resolve().parent)
    rig.start(sys.executable, "-m", "celery", "-A", "fastapi_app.celery", "worker", "-P", "threads")
    flags = ["--port", port, "--workers", os.cpu_count(), "--no-access-log"]
    process = rig.start(sys.executable, "-m", "uvicorn", "fastapi_app:api", *flags)
    # Before the rig kills it, which would orphan its children.
    rig.cleanup.callback(process.wait)
    rig.cleanup.callback(process.terminate)
    await_listener(port, "FastAPI")
    return Service(port, process)
