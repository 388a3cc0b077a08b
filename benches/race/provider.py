"""A simulated OpenAI-style provider that keeps the bill: one meter for promptmill and its peers.

    python provider.py PORT SETTINGS_AS_JSON

It answers each chat completion with its prompt, so that order and loss can be checked, and shows
the bill at /stats. It speaks HTTP by hand because it shares the machine with what it measures.
"""

import asyncio
import json
import math
import random
import re
import sys
import time
from dataclasses import dataclass
from typing import Any, cast

import uvloop

CONTENT_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")


@dataclass(frozen=True)
class Settings:
    latency: float = 0.0
    """The median time of a call, in seconds."""
    sigma: float = 0.0
    """The spread of that time, which is lognormal."""
    rps: int = 0
    """Calls admitted each second, or 0 for all."""
    advertise: bool = True
    """Whether replies carry rate-limit headers."""


@dataclass
class Stats:
    billed: int = 0
    distinct: int = 0
    refused: int = 0
    in_flight: int = 0
    peak: int = 0
    last_answer_at: float = 0.0


class Bucket:
    """A token bucket that holds one second of the limit."""

    def __init__(self, settings: Settings) -> None:
        self.rps, self.advertise = settings.rps, settings.advertise
        self.tokens, self.refilled_at = float(self.rps), time.time()

    def admit(self) -> float:
        """Returns the seconds to wait, or 0 if the call is admitted."""
        if not self.rps:
            return 0
        now = time.time()
        self.tokens = min(self.rps, self.tokens + (now - self.refilled_at) * self.rps)
        self.refilled_at = now
        if self.tokens < 1:
            return (1 - self.tokens) / self.rps
        self.tokens -= 1
        return 0

    def headers(self) -> str:
        if not (self.rps and self.advertise):
            return ""
        reset = math.ceil((self.rps - self.tokens) / self.rps * 1000)
        return (
            f"x-ratelimit-limit-requests: {self.rps * 60}\r\n"
            f"x-ratelimit-remaining-requests: {int(self.tokens)}\r\n"
            f"x-ratelimit-reset-requests: {reset}ms\r\n"
        )


class Ledger:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.bucket, self.stats = settings, Bucket(settings), Stats()
        self.seen: set[int] = set()

    def bill(self, prompt: str) -> float:
        """Returns how long the call takes: for a given prompt, the same in every system."""
        self.seen.add(hash(prompt))
        stats = self.stats
        stats.billed += 1
        stats.distinct = len(self.seen)
        stats.in_flight += 1
        stats.peak = max(stats.peak, stats.in_flight)
        sigma = self.settings.sigma
        spread = random.Random(prompt).lognormvariate(0, sigma) if sigma else 1
        return self.settings.latency * spread


class Connection(asyncio.Protocol):
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.buffer = ledger, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        while (end := self.buffer.find(b"\r\n\r\n")) >= 0:
            length = CONTENT_LENGTH.search(self.buffer, 0, end)
            total = end + 4 + (int(length[1]) if length else 0)
            if len(self.buffer) < total:
                return
            request, self.buffer = self.buffer[:total], self.buffer[total:]
            self.route(request.split(b" ", 2)[1], request[end + 4 :])

    def route(self, path: bytes, body: bytes) -> None:
        if path == b"/v1/chat/completions":
            self.complete(json.loads(body))
        elif path == b"/stats":
            self.send(200, json.dumps(vars(self.ledger.stats)))
        else:
            self.send(404, json.dumps({"error": {"message": "no such route"}}))

    def complete(self, request: dict[str, Any]) -> None:
        bucket, prompt = self.ledger.bucket, request["messages"][-1]["content"]
        if wait := bucket.admit():
            self.ledger.stats.refused += 1
            error = {"message": "simulated 429", "type": "requests", "code": "rate_limit_exceeded"}
            retry = f"retry-after: 1\r\nretry-after-ms: {math.ceil(wait * 1000)}\r\n"
            self.send(429, json.dumps({"error": error}), retry + bucket.headers())
        elif delay := self.ledger.bill(prompt):
            loop = asyncio.get_running_loop()
            loop.call_later(delay, self.answer, request, prompt, bucket.headers())
        else:
            self.answer(request, prompt, bucket.headers())

    def answer(self, request: dict[str, Any], prompt: str, headers: str) -> None:
        self.ledger.stats.in_flight -= 1
        self.ledger.stats.last_answer_at = time.time()
        tokens, stream = len(prompt) // 4 + 1, request.get("stream")
        text = {"role": "assistant", "content": prompt}
        choice = {"index": 0, "delta" if stream else "message": text, "finish_reason": "stop"}
        usage = {"prompt_tokens": tokens, "completion_tokens": tokens, "total_tokens": 2 * tokens}
        kind = "chat.completion.chunk" if stream else "chat.completion"
        about = {"id": "chatcmpl-1", "created": 1, "model": request["model"], "object": kind}
        body = json.dumps(about | {"choices": [choice], "usage": usage})
        if stream:
            self.send(200, f"data: {body}\n\ndata: [DONE]\n\n", headers, "text/event-stream")
        else:
            self.send(200, body, headers)

    def send(
        self, status: int, body: str, headers: str = "", kind: str = "application/json"
    ) -> None:
        if not self.transport.is_closing():
            # json.dumps writes ASCII, so characters count bytes.
            head = f"HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n"
            self.transport.write(f"{head}{headers}\r\n{body}".encode())


async def serve(port: int, ledger: Ledger) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(ledger), "127.0.0.1", port, backlog=65535)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), Ledger(Settings(**json.loads(sys.argv[2])))))
