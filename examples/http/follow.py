"""Submits each argument as a prompt, and prints the answers in order as they come.

PROMPTMILL_API_KEY=... python examples/http/follow.py "Name a colour" "Name a river"
"""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any
from urllib.request import Request, urlopen

URL = os.environ.get("PROMPTMILL_URL", "http://127.0.0.1:8700")
HEADERS = {"Authorization": f"Bearer {os.environ.get('PROMPTMILL_API_KEY', '')}"}


def submit(prompts: list[str]) -> str:
    body = json.dumps({"items": prompts}).encode()
    with urlopen(Request(f"{URL}/jobs", body, HEADERS)) as response:
        return str(json.load(response)["job_id"])


def results(job_id: str) -> Iterator[dict[str, Any]]:
    """Resumes from the last event's id whenever the stream stops before its `end`."""
    last_id = ""
    while True:
        headers = HEADERS | {"Last-Event-ID": last_id}
        with urlopen(Request(f"{URL}/jobs/{job_id}/events", headers=headers)) as stream:
            event: dict[str, str] = {}
            for line in stream:
                if line != b"\n":
                    field, _, value = line.decode().rstrip("\n").partition(": ")
                    event[field] = value
                    continue
                if event.get("event") == "end":
                    return
                if event.get("event") == "result":
                    last_id = event["id"]
                    yield json.loads(event["data"])
                event = {}


if __name__ == "__main__":
    for result in results(submit(sys.argv[1:])):
        print(result["index"], result["output"] or result["error"], flush=True)
