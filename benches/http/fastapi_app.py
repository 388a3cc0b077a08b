"""The stack that promptmill replaces: FastAPI takes jobs, Celery runs them, Redis holds both."""

import json
import os
import uuid

import redis
import redis.asyncio
import urllib3
from celery import Celery
from fastapi import FastAPI, HTTPException, Response
from pydantic import BaseModel

CHUNK_SIZE = 4000
REDIS_URL = os.environ["REDIS_URL"]

api, celery = FastAPI(), Celery(broker=REDIS_URL)
celery.conf.update(task_acks_late=True, task_ignore_result=True)
store, async_store = redis.Redis.from_url(REDIS_URL), redis.asyncio.Redis.from_url(REDIS_URL)
provider = urllib3.PoolManager()


class NewJob(BaseModel):
    user_id: str
    document_text: str


def report(job_id: str, step: str, pct: int, result: dict[str, object] | None = None) -> None:
    state = {"queued": "queued", "done": "succeeded"}.get(step, "running")
    progress = {"step": step, "pct": pct}
    status = {"job_id": job_id, "state": state, "progress": progress, "result": result}
    store.set(job_id, json.dumps(status))


def summarize(job_id: str, user_id: str, text: str) -> None:
    starts, answers = range(0, len(text), CHUNK_SIZE), list[str]()
    for start in starts:
        report(job_id, "summarizing", 100 * start // len(text))
        messages = [{"role": "user", "content": text[start : start + CHUNK_SIZE]}]
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        reply = provider.request("POST", url, json={"model": "mock", "messages": messages})
        answers.append(reply.json()["choices"][0]["message"]["content"])
    summary = "\n".join(answers)
    report(job_id, "done", 100, {"user_id": user_id, "summary": summary, "chunks": len(starts)})


summarize_task = celery.task(summarize)


@api.post("/jobs", status_code=202)
def submit(job: NewJob) -> dict[str, str]:
    job_id = uuid.uuid4().hex
    report(job_id, "queued", 0)
    summarize_task.delay(job_id, job.user_id, job.document_text)
    return {"job_id": job_id}


@api.get("/jobs/{job_id}")
async def status(job_id: str) -> Response:
    if found := await async_store.get(job_id):
        return Response(found, media_type="application/json")
    raise HTTPException(404)
