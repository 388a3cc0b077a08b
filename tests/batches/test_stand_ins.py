"""Both SDKs, with every reply checked against their types. A batch runs 3 lines and then waits."""

import json
import time
from collections.abc import Callable

import anthropic
import openai
import pytest

PROMPTS = ["one", "two", "<<status:400>>"]


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def request(prompt: str) -> dict[str, object]:
    return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": prompt}]}


def test_openai() -> None:
    client = openai.OpenAI(_strict_response_validation=True, max_retries=0)

    def create(prompts: list[str]) -> str:
        url = "/v1/chat/completions"
        lines = [
            {"custom_id": p, "method": "POST", "url": url, "body": request(p)} for p in prompts
        ]
        content = "\n".join(map(json.dumps, lines)).encode()
        file = client.files.create(file=("in.jsonl", content), purpose="batch")
        return client.batches.create(
            input_file_id=file.id, endpoint=url, completion_window="24h"
        ).id

    whole, held, invalid = create(PROMPTS), create([*PROMPTS, "four"]), create(["same", "same"])
    wait_until(lambda: client.batches.retrieve(whole).status == "completed")
    batch = client.batches.retrieve(whole)
    assert (batch.request_counts.completed, batch.request_counts.failed) == (2, 1)
    lines = map(json.loads, client.files.content(batch.output_file_id).text.splitlines())
    assert {line["custom_id"] for line in lines} == {"one", "two"}
    assert client.files.content(batch.error_file_id).json()["response"]["status_code"] == 400

    assert client.batches.cancel(held).status == "cancelling"
    wait_until(lambda: client.batches.retrieve(held).status == "cancelled")
    assert client.batches.retrieve(invalid).errors.data[0].code == "duplicate_custom_id"
    assert [batch.id for batch in client.batches.list(limit=1)] == [invalid, held, whole]
    assert all(client.files.delete(file.id).deleted for file in client.files.list().data)


def test_anthropic() -> None:
    client = anthropic.Anthropic(_strict_response_validation=True, max_retries=0)
    batches = client.messages.batches
    assert client.messages.create(**request("live")).content[0].text == "live"

    def create(prompts: list[str]) -> str:
        lines = [{"custom_id": f"n{n}", "params": request(p)} for n, p in enumerate(prompts)]
        return batches.create(requests=lines).id

    whole, held = create(PROMPTS), create([*PROMPTS, "four"])
    wait_until(lambda: batches.retrieve(whole).processing_status == "ended")
    results = {line.custom_id: line.result for line in batches.results(whole)}
    assert results["n1"].message.content[0].text == "two"
    assert results["n2"].error.error.type == "invalid_request_error"

    with pytest.raises(anthropic.BadRequestError):
        batches.delete(held)
    with pytest.raises(anthropic.BadRequestError):
        batches.create(requests=[{"custom_id": "a space", "params": request("one")}])
    assert batches.cancel(held).processing_status == "canceling"
    wait_until(lambda: batches.retrieve(held).request_counts.canceled == 1)
    assert [batch.id for batch in batches.list(limit=1)] == [held, whole]
    assert [batches.delete(id).id for id in (whole, held)] == [whole, held]
