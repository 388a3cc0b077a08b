"""Celery on Redis, tuned for this work: one task per chunk, a gevent pool, pooled HTTP."""

from __future__ import annotations

import json
import os
import random
import sys
from pathlib import Path

import urllib3
from celery import Celery, Task

REDIS = os.environ["REDIS_URL"]
app = Celery("peer", broker=REDIS, backend=REDIS)
app.conf.update(
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    worker_prefetch_multiplier=1,
    result_expires=86400,
    # The default pool is smaller than a wide gevent pool: acks then fail and paid calls run again.
    broker_transport_options={"max_connections": 9_000},
    redis_max_connections=9_000,
)
http = urllib3.PoolManager(maxsize=10_000, retries=False)


@app.task(bind=True, max_retries=6, name="chunk")
def chunk(self: Task[[str], str], prompt: str) -> str:
    body = json.dumps({"model": "sim", "messages": [{"role": "user", "content": prompt}]})
    reply = http.request("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", body=body)
    if reply.status != 200:
        raise self.retry(countdown=min(120, 2**self.request.retries) * random.uniform(0.5, 1))
    return str(json.loads(reply.data)["choices"][0]["message"]["content"])


if __name__ == "__main__":
    with Path(sys.argv[1]).open() as lines:
        for line in lines:
            chunk.delay(json.loads(line)["prompt"])
