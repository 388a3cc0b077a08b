"""Times a 200 MB batch and a million-row CSV until they are read, checked and safely stored.

    python intake.py BINARY

Each goes in by `submit` and over HTTP, into an empty SQLite file. No call is ever answered.
"""

import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

RUNS = 3
MB = 1_000_000
PROMPT = "Is this review of {{product}} positive? {{comment}}"
SENTENCE = 'The "lantern" came late, but it works; Größe stimmt. '


def write_batch(path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for index in range(50_000):
            message = {"role": "user", "content": f"{index}: " + SENTENCE * 67}
            body = {"model": "sim", "messages": [message], "max_tokens": 100}
            request = {"custom_id": f"r{index}", "method": "POST", "url": "/v1/chat/completions"}
            file.write(json.dumps(request | {"body": body}, ensure_ascii=False) + "\n")


def write_csv(path: Path) -> None:
    comment = SENTENCE.replace('"', '""') * 2
    with path.open("w", encoding="utf-8") as file:
        file.write("id,product,stars,comment\n")
        for index in range(1_000_000):
            file.write(f'{index:07},item {index % 977},{index % 5},"{index}: {comment}"\n')


def pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, 1 << 20), b"")


class Server:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stderr
        url = next(entry["url"] for entry in map(json.loads, process.stderr) if "url" in entry)
        self.url: str = url
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def call(
        self, route: str, body: str | Iterable[bytes] = "", kind: str = "application/json"
    ) -> dict[str, Any]:
        method, path = route.split()
        self.connection.request(method, path, body, {"content-type": kind})
        reply: dict[str, Any] = json.load(self.connection.getresponse())
        if reply.get("error") or reply.get("errors"):
            sys.exit(f"{route}: {reply}")
        return reply

    def until(self, path: str, holds: Callable[[dict[str, Any]], bool]) -> None:
        while not holds(self.call(f"GET {path}")):
            time.sleep(0.01)


def upload_batch(server: Server, path: Path) -> None:
    def form() -> Iterator[bytes]:
        field = b"--cut\r\ncontent-disposition: form-data; name="
        yield field + b"purpose\r\n\r\nbatch\r\n" + field + b"file; filename=batch.jsonl\r\n\r\n"
        yield from pieces(path)
        yield b"\r\n--cut--\r\n"

    file = server.call("POST /v1/files", form(), "multipart/form-data; boundary=cut")["id"]
    batch = {"input_file_id": file, "endpoint": "/v1/chat/completions", "completion_window": "24h"}
    made = server.call("POST /v1/batches", json.dumps(batch))["id"]
    server.until(f"/v1/batches/{made}", lambda now: now["status"] == "in_progress")


def upload_csv(server: Server, path: Path) -> None:
    upload = server.call("POST /uploads", json.dumps({"name": path.name}))
    server.call("PUT " + upload["upload_url"].removeprefix(server.url), pieces(path))
    job = {"file_id": upload["file_id"], "prompt": PROMPT}
    made = server.call("POST /jobs", json.dumps(job))["job_id"]
    server.until(f"/jobs/{made}", lambda now: now["progress"]["chunks"] > 0)


def measure(words: list[str], drive: Callable[[Server], None] | None) -> tuple[float, float]:
    """Returns the seconds taken, and the process's peak memory in MB."""
    with tempfile.TemporaryDirectory() as data, socket.create_server(("127.0.0.1", 0)) as provider:
        env = {
            "PROMPTMILL_DATA_DIR": data,
            "PROMPTMILL_MODEL": "sim",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{provider.getsockname()[1]}/v1",
        }
        command, began = [str(Path(sys.argv[1]).resolve()), *words], time.perf_counter()
        log = subprocess.PIPE if drive else subprocess.DEVNULL
        process = subprocess.Popen(command, env=env, cwd=data, stdout=log, stderr=log)
        if drive:
            try:
                server, began = Server(process), time.perf_counter()
                drive(server)
            finally:
                process.kill()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status and not drive:
        sys.exit(f"failed: {' '.join(command)}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        batch, table = Path(folder, "batch.jsonl"), Path(folder, "reviews.csv")
        write_batch(batch)
        write_csv(table)
        os.sync()
        serve = ["serve", "--listen", "127.0.0.1:0"]
        print(f"{'median of ' + str(RUNS):36}{'MB':>6}{'seconds':>9}{'MB/s':>6}{'peak MB':>9}")
        for name, path, words, upload in [
            ("50,000 requests, submit", batch, ["submit", str(batch)], None),
            ("50,000 requests, upload and create", batch, serve, upload_batch),
            ("1,000,000 rows, submit", table, ["submit", str(table), "--prompt", PROMPT], None),
            ("1,000,000 rows, upload and submit", table, serve, upload_csv),
        ]:
            drive = partial(upload, path=path) if upload else None
            times, peaks = zip(*(measure(words, drive) for _ in range(RUNS)), strict=True)
            size, seconds = path.stat().st_size / MB, statistics.median(times)
            print(f"{name:36}{size:6.0f}{seconds:9.2f}{size / seconds:6.0f}{max(peaks):9.0f}")


if __name__ == "__main__":
    main()
