"""OpenAI's own SDK against a promptmill server. `tests/answers/openai.rs` starts both."""

import json
import os
import time
from collections.abc import Callable
from typing import Any, Literal

import httpx2
import openai
import pytest
from openai.types import Batch

Endpoint = Literal["/v1/chat/completions", "/v1/embeddings", "/v1/responses"]
Json = dict[str, Any]

CHAT: Endpoint = "/v1/chat/completions"
PATIENCE_SECONDS = 90


def connect(key: str = "KEY", http_client: httpx2.Client | None = None) -> openai.OpenAI:
    """Strictly, so that a reply which does not fit the SDK's types is an error."""
    return openai.OpenAI(
        base_url=os.environ["SERVER_URL"] + "/v1",
        api_key=os.environ[key],
        http_client=http_client,
        _strict_response_validation=True,
    )


client = connect()


def chat(*prompts: str) -> list[Json]:
    return [{"model": "m", "messages": [{"role": "user", "content": text}]} for text in prompts]


def jsonl(bodies: list[Json], url: str = CHAT) -> bytes:
    requests = (
        {"custom_id": f"r{index}", "method": "POST", "url": url, "body": body}
        for index, body in enumerate(bodies)
    )
    return "".join(json.dumps(request) + "\n" for request in requests).encode()


def upload(content: bytes) -> str:
    return client.files.create(file=content, purpose="batch").id


def create(file: str, endpoint: Endpoint = CHAT, by: openai.OpenAI = client) -> Batch:
    return by.batches.create(input_file_id=file, endpoint=endpoint, completion_window="24h")


def until(batch: Batch, holds: Callable[[Batch], bool]) -> Batch:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not holds(batch):
        assert time.monotonic() < give_up, batch
        time.sleep(0.05)
        batch = client.batches.retrieve(batch.id)
    return batch


def ended(batch: Batch) -> Batch:
    return until(batch, lambda now: now.status in ("completed", "failed", "expired", "cancelled"))


def counts(batch: Batch) -> tuple[int, int, int]:
    assert batch.request_counts
    return batch.request_counts.total, batch.request_counts.completed, batch.request_counts.failed


def lines(file: str | None) -> list[Json]:
    assert file
    content = client.files.content(file).content
    assert client.files.retrieve(file).bytes == len(content)
    return [json.loads(line) for line in content.splitlines()]


def test_a_batch_gives_its_output_in_order_and_its_errors_apart() -> None:
    bodies = chat(*(f"prompt {index}" for index in range(30)), "refuse")
    bodies[0] |= {"tools": [{"type": "function", "function": {"name": "f"}}], "logprobs": True}
    file = client.files.create(file=("in.txt", jsonl(bodies)), purpose="batch")
    batch = client.batches.create(
        input_file_id=file.id, endpoint=CHAT, completion_window="24h", metadata={"run": "猫"}
    )
    batch = ended(batch)

    assert (batch.status, counts(batch), batch.model) == ("completed", (31, 30, 1), "m")
    assert (batch.input_file_id, batch.metadata) == (file.id, {"run": "猫"})
    assert batch.usage and batch.usage.total_tokens == 30 * 5
    output = lines(batch.output_file_id)
    assert [line["custom_id"] for line in output] == [f"r{index}" for index in range(30)]
    assert [line["response"]["body"]["heard"] for line in output] == bodies[:30]
    [refused] = lines(batch.error_file_id)
    assert (refused["custom_id"], refused["error"]) == ("r30", None)
    assert refused["response"]["status_code"] == 400
    assert refused["response"]["body"]["error"]["message"] == "refused"


@pytest.mark.parametrize("endpoint", ["/v1/embeddings", "/v1/responses"])
def test_embeddings_and_responses_go_to_their_own_endpoint(endpoint: Endpoint) -> None:
    batch = ended(create(upload(jsonl([{"model": "m", "input": "x"}], endpoint)), endpoint))
    assert lines(batch.output_file_id)[0]["response"]["body"]["path"] == endpoint
    assert batch.error_file_id is None


def test_a_batch_whose_every_request_fails_is_completed_with_no_output() -> None:
    batch = ended(create(upload(jsonl(chat("refuse")))))
    assert (batch.status, batch.output_file_id, counts(batch)) == ("completed", None, (1, 0, 1))


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (jsonl(chat("a")) + b"{broken\n", 2, "not a valid JSON row"),
        (jsonl(chat("a")) * 2, 2, "used twice"),
        (jsonl(chat("a"), "/v1/responses"), 1, "not the batch's endpoint"),
        (jsonl([{"model": "forbidden"}]), None, "may not use the model"),
        (b'{"prompt": "a"}\n', None, "not a batch"),
        (b"", None, "empty"),
    ],
)
def test_a_bad_file_fails_its_batch(content: bytes, line: int | None, cause: str) -> None:
    batch = ended(create(upload(content)))
    assert batch.status == "failed" and batch.failed_at and batch.errors and batch.errors.data
    assert batch.errors.data[0].line == line
    assert cause in str(batch.errors.data[0].message)


def test_what_is_not_supported_is_refused_up_front() -> None:
    file = upload(jsonl(chat("a")))
    with pytest.raises(openai.BadRequestError, match="/v1/moderations") as refusal:
        client.batches.create(
            input_file_id=file, endpoint="/v1/moderations", completion_window="24h"
        )
    assert (refusal.value.type, refusal.value.code) == ("invalid_request_error", "invalid_request")
    with pytest.raises(openai.BadRequestError, match="purpose"):
        client.files.create(file=b"{}", purpose="fine-tune")
    with pytest.raises(openai.NotFoundError, match="promptmill server"):
        client.embeddings.create(model="m", input="x")


def test_a_cancelled_batch_keeps_what_it_has() -> None:
    batch = until(create(upload(jsonl(chat("a", "hang")))), lambda now: counts(now)[1] == 1)
    assert (batch.status, batch.output_file_id) == ("in_progress", None)
    batch = ended(client.batches.cancel(batch.id))

    assert batch.status == "cancelled" and batch.cancelled_at
    assert [line["custom_id"] for line in lines(batch.output_file_id)] == ["r0"]
    [unanswered] = lines(batch.error_file_id)
    assert (unanswered["response"], unanswered["error"]["code"]) == (None, "batch_cancelled")


def test_a_batch_expires_at_the_end_of_its_window() -> None:
    batch = client.batches.create(
        input_file_id=upload(jsonl(chat("hang"))),
        endpoint=CHAT,
        completion_window="24h",
        extra_body={"completion_window": "5s"},
    )
    batch = ended(batch)
    assert batch.status == "expired"
    assert lines(batch.error_file_id)[0]["error"]["code"] == "batch_expired"


def test_a_blind_retry_of_a_create_makes_no_second_batch() -> None:
    made: list[Batch] = []

    def lose_the_first_reply(response: httpx2.Response) -> None:
        if not made:
            made.append(ended(Batch.model_validate_json(response.read())))
            raise httpx2.ReadTimeout("lost")

    file = upload(jsonl(chat("once")))
    unlucky = connect(http_client=httpx2.Client(event_hooks={"response": [lose_the_first_reply]}))
    assert create(file, by=unlucky).id == made[0].id
    assert create(file).id != made[0].id, "a deliberate second batch is a new one"


def test_batches_are_listed_newest_first_over_pages() -> None:
    made = [ended(create(upload(jsonl(chat("a"))))).id for _ in range(5)]
    listed = [batch.id for batch in client.batches.list(limit=2)]
    assert listed[:5] == made[::-1]
    assert len(set(listed)) == len(listed)


def test_an_input_may_be_deleted_as_soon_as_its_batch_is_created() -> None:
    content = jsonl(chat("x" * 3_000_000))
    file = upload(content)
    assert client.files.content(file).content == content
    batch = create(file)
    assert client.files.delete(file).deleted
    assert counts(ended(batch)) == (1, 1, 0)
    with pytest.raises(openai.NotFoundError):
        create(file)


def test_another_tenant_sees_nothing() -> None:
    batch, other = ended(create(upload(jsonl(chat("a"))))), connect("OTHER_KEY")
    assert not list(other.batches.list()) and not list(other.files.list())
    for file in (batch.input_file_id, str(batch.output_file_id)):
        for reach in (other.files.retrieve, other.files.content, other.files.delete):
            with pytest.raises(openai.NotFoundError):
                reach(file)
    for steer in (other.batches.retrieve, other.batches.cancel):
        with pytest.raises(openai.NotFoundError):
            steer(batch.id)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").batches.list()


def test_files_can_be_deleted_while_paging_through_them() -> None:
    batch = ended(create(upload(jsonl(chat("a")))))
    assert client.files.list(purpose="batch_output").data[0].id == batch.output_file_id
    oldest_first = [file.id for file in client.files.list(order="asc", limit=3)]
    assert batch.input_file_id in oldest_first

    deleted = [client.files.delete(file.id).id for file in client.files.list(limit=3)]
    assert deleted == oldest_first[::-1]
    assert not list(client.files.list())
