"""How each system is started, and when its clock stops."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from itertools import zip_longest
from pathlib import Path

import redis

from provider import Stats
from rig import HERE, Process, Rig, await_listener, free_port
from workloads import Workload

NODE_PACKAGES = ["bullmq@6.9.0", "ioredis@6.2.0", "undici@6.29.2"]


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"the peers need {name}; install it, or race promptmill")


class Racer(ABC):
    def __init__(self, rig: Rig, work: Workload) -> None:
        self.rig, self.work = rig, work
        self.servers: list[Process] = []
        """Processes whose memory counts beside the worker's."""

    @abstractmethod
    def start_worker(self) -> Process: ...

    @abstractmethod
    def begin(self) -> tuple[Process, float]:
        """Sets the work going. Returns the worker, and the time at which the clock starts."""

    @abstractmethod
    def finished_at(self, stats: Stats) -> float | None: ...

    def correct(self) -> bool:
        return True


class Promptmill(Racer):
    """Timed as a whole process, from its start to its exit after the last ordered line."""

    def __init__(self, rig: Rig, work: Workload) -> None:
        super().__init__(rig, work)
        self.binary = Path(os.environ["PROMPTMILL_BIN"]).resolve()
        self.output = rig.folder / "results.jsonl"
        self.exits: list[float] = []
        if work.fleet_limit:
            (rig.folder / "promptmill.toml").write_text(f"[providers.openai]\n{work.fleet_limit}")
            self.servers += [rig.start(self.binary, "worker") for _ in range(4)]

    def start_worker(self) -> Process:
        job = [self.rig.prompts, "--model", "sim", "--concurrency", self.work.concurrency]
        command = ["run", *job]
        if self.work.fleet_limit:
            self.rig.start(self.binary, "submit", *job, stdout=self.output).wait()
            command = ["results", self.output.read_text().strip(), "--follow"]
        worker = self.rig.start(self.binary, *command, "--format", "jsonl", stdout=self.output)
        # A thread sees the exit at once, which polling would not. A killed worker's is forgotten.
        self.exits = []
        threading.Thread(target=self.note_exit, args=(worker, self.exits)).start()
        return worker

    @staticmethod
    def note_exit(worker: Process, exits: list[float]) -> None:
        worker.wait()
        exits.append(time.time())

    def begin(self) -> tuple[Process, float]:
        began = time.time()
        return self.start_worker(), began

    def finished_at(self, stats: Stats) -> float | None:
        return next(iter(self.exits), None)

    def correct(self) -> bool:
        with self.output.open() as lines:
            outputs = (json.loads(line)["output"] for line in lines)
            return all(got == sent for got, sent in zip_longest(outputs, self.work.prompts()))


class Peer(Racer):
    """Gets the easier clock: its worker is up beforehand, and it ends at the last answer."""

    def __init__(self, rig: Rig, work: Workload) -> None:
        super().__init__(rig, work)
        port = free_port()
        rig.env["REDIS_URL"] = f"redis://127.0.0.1:{port}/0"
        # Redis appends to disk every second.
        flags = ["--bind", "127.0.0.1", "--port", port, "--appendonly", "yes", "--save", ""]
        self.servers.append(rig.start(program("redis-server"), *flags))
        await_listener(port, "Redis")
        self.redis = redis.Redis("127.0.0.1", port)

    @abstractmethod
    def enqueue(self) -> None: ...

    @abstractmethod
    def stored(self) -> int: ...

    def begin(self) -> tuple[Process, float]:
        worker = self.start_worker()
        time.sleep(3)
        began = time.time()
        self.enqueue()
        return worker, began

    def finished_at(self, stats: Stats) -> float | None:
        answered = stats.distinct >= self.work.count and not stats.in_flight
        # After a crash, an answer that reached no live worker must still be fetched again.
        if answered and (not self.work.kill_at or self.stored() >= self.work.count):
            return stats.last_answer_at
        return None


class BullMq(Peer):
    def __init__(self, rig: Rig, work: Workload) -> None:
        super().__init__(rig, work)
        packages = Path(sys.prefix) / "-".join(NODE_PACKAGES)
        if not (packages / "package-lock.json").exists():
            install = [program("npm"), "install", "--no-audit", "--no-fund", "--prefix"]
            subprocess.run([*install, packages, *NODE_PACKAGES], stdout=sys.stderr, check=True)
        rig.env["NODE_PATH"] = str(packages / "node_modules")
        rig.env["LIMITED"] = "1" if work.provider.rps else ""
        self.script = [program("node"), HERE / "peers/bull.cjs"]

    def start_worker(self) -> Process:
        return self.rig.start(*self.script, "work", self.work.concurrency)

    def enqueue(self) -> None:
        self.rig.start(*self.script, "add", self.rig.prompts)

    def stored(self) -> int:
        return self.redis.zcard("bull:chunks:completed")


class Celery(Peer):
    def __init__(self, rig: Rig, work: Workload) -> None:
        super().__init__(rig, work)
        rig.env |= {"PYTHONPATH": str(HERE / "peers"), "C_FORCE_ROOT": "1"}

    def start_worker(self) -> Process:
        worker = ["-m", "celery", "-A", "celery_app", "worker", "-P", "gevent"]
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        return self.rig.start(sys.executable, *worker, "-c", self.work.concurrency, *quiet)

    def enqueue(self) -> None:
        self.rig.start(sys.executable, HERE / "peers/celery_app.py", self.rig.prompts)

    def stored(self) -> int:
        return len(self.redis.keys("celery-task-meta-*"))


RACERS: dict[str, type[Racer]] = {"promptmill": Promptmill, "bullmq": BullMq, "celery": Celery}
