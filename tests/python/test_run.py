"""One prompt a row: inputs, options, results and errors."""

import asyncio
import functools
import itertools
import pickle
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import pydantic
import pytest
from mock_provider import Provider

import promptmill as pm

TEXTS = [f"text {number}" for number in range(40)]


def test_answers_come_in_order_and_are_paid_for_once(provider: Provider) -> None:
    results = pm.run(TEXTS, prompt="Say: {{text}}", price=(1, 2))
    assert results.outputs == [f"Say: {text}" for text in TEXTS]
    assert (results[3].index, results[3].status, results[3].input) == (3, "succeeded", "text 3")
    assert results.failed == [] and results.cost_usd == pytest.approx(40 * 30e-6)
    assert pickle.loads(pickle.dumps(results)).outputs == results.outputs

    assert pm.run(iter(TEXTS), prompt="Say: {{text}}", price=(1, 2)).job_id == results.job_id
    assert pm.run([*TEXTS, "new"], prompt="Say: {{text}}")[0].reused
    assert len(provider.prompts) == 41
    pm.run(TEXTS, prompt="Say: {{text}}", fresh=True)
    assert len(provider.prompts) == 81


def test_any_text_makes_the_round_trip() -> None:
    pieces = ["\n", "\r", "\x00", "\x85", "\u2028", '"', "\\", "[", "{{x}}", "é", "😀", " "]
    seeded = random.Random(1)
    texts = ["".join(seeded.choices(pieces, k=8)) + "." for _ in range(50)] + ["x" * 300_000]
    assert pm.run(texts, prompt="<{{text}}>").outputs == [f"<{text}>" for text in texts]


def test_rows_may_be_records_of_many_kinds() -> None:
    @dataclass
    class Plain:
        text: date

    class Model(pydantic.BaseModel):
        text: float

    rows = [{"text": 2**70, "unused": object()}, Plain(date(2030, 1, 2)), Model(text=0.5), 7]
    assert pm.run(rows, prompt="{{text}}").outputs == [str(2**70), "2030-01-02", "0.5", "7"]
    assert pm.run("one row", prompt="{{text}}").outputs == ["one row"]
    assert pm.run(itertools.count(), prompt="{{text}}", limit=2).outputs == ["0", "1"]


def test_a_path_is_a_file_or_a_folder() -> None:
    Path("notes").mkdir()
    Path("notes/a.md").write_text("First")
    Path("notes/b.md").write_text("Second")
    results = pm.run(["zero", Path("notes"), "last"], prompt="{{text}}")
    assert results.outputs == ["zero", "First", "Second", "last"]
    assert [result.source for result in results] == ["rows", "notes/a.md", "notes/b.md", "rows"]
    summaries = pm.run(Path("notes"), prompt="{{text}}", reduce="Merge: {{text}}")
    assert summaries.to_pandas()["source"].tolist() == ["notes/a.md", "notes/b.md"]


def test_a_pydantic_model_is_a_schema_and_its_validators_count(provider: Provider) -> None:
    class Visit(pydantic.BaseModel, strict=True):
        day: date

        @pydantic.field_validator("day")
        @classmethod
        def is_a_weekday(cls, day: date) -> date:
            if day.weekday() > 4:
                raise ValueError("we are closed at weekends")
            return day

    with pytest.warns(pm.FailedRowsWarning, match="1 of 2 rows failed"):
        results = pm.run(["2030-01-02", "2030-01-05"], prompt='{"day": "{{text}}"}', schema=Visit)
    assert results[0].parsed == Visit(day=date(2030, 1, 2))
    assert results.outputs[1] is None and "closed at weekends" in str(results[1].error)
    assert "day" in provider.requests[0]["response_format"]["json_schema"]["schema"]["properties"]


def test_a_failed_row_warns_once_and_the_same_call_retries_it(provider: Provider) -> None:
    rows = ["a", "b <<fail>>", "c <<fail>>"]
    with pytest.warns(pm.FailedRowsWarning, match="2 of 3 rows failed.*simulated 400") as warned:
        results = pm.run(rows, prompt="{{text}}")
    assert [warning.filename for warning in warned] == [__file__]
    assert results.outputs == ["a", None, None]
    assert [result.error and result.error.code for result in results.failed] == [
        "invalid_request"
    ] * 2
    with pytest.warns(pm.FailedRowsWarning, match="2 of 3 rows failed"):
        assert [result.index for result in pm.stream(rows, prompt="{{text}}")] == [0, 1, 2]

    provider.is_healed = True
    assert [result.output for result in pm.stream(rows, prompt="{{text}}")] == rows
    assert pm.run(rows, prompt="{{text}}").outputs == rows
    assert provider.prompts.count("a") == 1


def test_a_budget_pauses_the_job_and_a_larger_one_finishes_it(provider: Provider) -> None:
    run = functools.partial(pm.run, TEXTS, prompt="{{text}}", max_tokens=10, price=(1000, 1000))
    with pytest.raises(pm.Paused, match="budget_usd") as paused:
        run(budget_usd=0.4)
    done = paused.value.results
    assert paused.value.code == "budget" and "--" not in str(paused.value)
    assert 0 < len(done) == len(provider.prompts) < len(TEXTS)
    assert all(result.output == TEXTS[result.index] for result in done)
    assert run(budget_usd=5).outputs == TEXTS
    assert sorted(provider.prompts) == sorted(TEXTS)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"a": 1}], {"prompt": "{{b}}"}, "rows, item 1: .*`b`"),
        ([], {}, "the input is empty"),
        (b"bytes", {}, "cannot be of type bytes"),
        ([["a", "b"]], {}, "a row cannot be of type list"),
        (["\ud800"], {}, "line 1"),
        (Path("missing.csv"), {}, "missing.csv"),
        ([Path("missing.csv"), "a"], {}, "skip_unreadable=True"),
        (__file__, {}, r"give Path\("),
        (["a"], {"prompt": __file__}, "give it as `prompt_file`"),
        (["a"], {"prompt_file": "missing.txt"}, "missing.txt.*prompt_file"),
        (["a"], {"promt": "x"}, "unknown option `promt`"),
        (["a"], {"max_tokens": "many"}, "`max_tokens`: invalid type"),
        (["a"], {"budget_usd": float("nan")}, "finite"),
        (["a"], {"budget_usd": 1}, "prices with `price`"),
        (["a"], {"schema": Path("missing.json")}, "cannot read the file"),
        (["a"], {"params": {"seed": object()}}, "wrong type"),
        (["a"], {"deadline": datetime.now() - timedelta(1)}, "deadline"),
    ],
)
def test_bad_input_is_refused_before_any_call(
    provider: Provider, rows: Any, options: Any, message: str
) -> None:
    with pytest.raises(pm.InputError, match=message) as refused:
        pm.run(rows, **options)
    assert "--" not in str(refused.value)
    assert provider.requests == []


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_a_steps_file_in_another_encoding_is_refused_with_the_remedy(
    provider: Provider, tmp_path: Path, encoding: str
) -> None:
    path = tmp_path / "prompt.txt"
    path.write_text("Résumé: {{text}}", encoding=encoding)
    with pytest.raises(pm.InputError, match=r"step `short`.*save it as plain text in UTF-8"):
        pm.run(["a"], steps={"short": pm.Step(prompt_file=path)})
    assert provider.requests == []


def test_a_generator_that_raises_makes_no_job() -> None:
    def rows() -> Iterator[str]:
        yield from ["x" * 1000] * 200
        raise LookupError("the database went away")

    with pytest.raises(LookupError):
        pm.run(rows())
    assert pm.Client().jobs() == []


def test_bad_settings_and_a_missing_program_say_what_to_do(monkeypatch: pytest.MonkeyPatch) -> None:
    Path("promptmill.toml").write_text("modle = 'x'")
    with pytest.raises(pm.InputError, match="line 1: unknown field `modle`"):
        pm.run(["x" * 1000] * 1000)
    monkeypatch.setenv("PROMPTMILL_BIN", "/no/such/program")
    with pytest.raises(pm.Error, match="check PROMPTMILL_BIN"):
        pm.run(["a"])


def test_a_dry_run_calls_nothing(provider: Provider) -> None:
    estimate = pm.run(TEXTS, prompt="Say: {{text}}", dry_run=True)
    assert (estimate["chunks"], estimate["first_prompt"]) == (40, "Say: text 0")
    assert provider.requests == []


def test_a_stream_yields_while_later_rows_are_at_work(provider: Provider) -> None:
    results = pm.stream(["first", "second <<hold>>", "third"], prompt="{{text}}")
    assert next(results).output == "first"
    provider.released.set()
    assert [result.output for result in results] == ["second <<hold>>", "third"]


def test_it_all_works_inside_an_event_loop() -> None:
    async def main() -> None:
        both = await asyncio.gather(*(pm.arun(TEXTS, prompt=p + "{{text}}") for p in "ab"))
        assert [results.outputs[39] for results in both] == ["atext 39", "btext 39"]
        assert [result.output async for result in pm.stream(TEXTS, prompt="{{text}}")] == TEXTS
        assert pm.run(TEXTS, prompt="{{text}}").outputs == TEXTS

    asyncio.run(main())


def test_a_bar_is_drawn_only_if_asked_for_or_watched(capsys: pytest.CaptureFixture[str]) -> None:
    pm.run(TEXTS)
    assert capsys.readouterr().err == ""
    pm.run(TEXTS, progress=True)
    assert "40/40" in capsys.readouterr().err


def test_it_needs_only_the_standard_library() -> None:
    script = "import promptmill as pm; print(pm.run(['a'], prompt='{{text}}!').outputs)"
    assert subprocess.check_output([sys.executable, "-BS", "-c", script]) == b"['a!']\n"


def test_every_job_flag_has_a_typed_keyword() -> None:
    text = subprocess.check_output([sys.executable, "-Bm", "promptmill", "submit", "-h"], text=True)
    flags = set(re.findall(r"^ {6}--([a-z-]+)", text, re.MULTILINE)) - {"config", "json", "dry-run"}
    keywords = pm.Options.__optional_keys__
    assert len(flags) > 20
    for name in (flag.replace("-", "_") for flag in flags):
        assert {name, *(name + end for end in ("s", "_seconds", "_usd", "_url"))} & keywords, name
