"""The same calls, on a server."""

import json
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pandas as pd
import pytest
import uvicorn
from mock_provider import Provider

import promptmill as pm


@contextmanager
def server() -> Iterator[tuple[str, str]]:
    """Its URL and a key. It has a store of its own."""
    binary, variables = (
        os.environ["PROMPTMILL_BIN"],
        {**os.environ, "PROMPTMILL_DATA_DIR": "served"},
    )
    create = [binary, "keys", "create", "--tenant", "acme", "--admin"]
    key = subprocess.check_output(create, env=variables, text=True).strip()
    grant = [binary, "tenants", "set", "acme", "--tools", "digits,double"]
    subprocess.run(grant, env=variables, check=True)
    serve = [binary, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, env=variables, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr
            yield (
                next(entry["url"] for entry in map(json.loads, process.stderr) if "url" in entry),
                key,
            )
        finally:
            process.kill()


def test_a_client_runs_streams_and_steers_jobs(provider: Provider) -> None:
    with server() as (url, key):
        client = pm.Client(url, api_key=key)
        frame = pd.DataFrame({"body": ["a", "b"]}, index=[9, 4])
        table = client.run(frame, prompt="{{body}}!").to_pandas()
        assert table["output"].to_dict() == {9: "a!", 4: "b!"}
        Path("notes.md").write_text("Notes")
        assert [it.output for it in client.stream(Path("notes.md"), prompt="{{text}}")] == ["Notes"]

        job = client.submit(
            ["c <<hold>>", "d <<fail>>"], prompt="{{text}}", user_id="u1", concurrency=1
        )
        assert job.pause().state == "paused"
        with pytest.raises(pm.Paused):
            job.results()
        provider.released.set()
        with pytest.warns(pm.FailedRowsWarning):
            assert job.resume().results().outputs == ["c <<hold>>", None]
        provider.is_healed = True
        assert job.retry().results().outputs == ["c <<hold>>", "d <<fail>>"]
        assert [it.index for it in client.job(job.id).stream()] == [0, 1]

        assert len(client.jobs()) == 3 and pm.Client().jobs() == []
        assert [it.id for it in client.jobs(user_id="u1", state="succeeded")] == [job.id]
        job.delete()
        with pytest.raises(pm.InputError, match="no such job"):
            client.job(job.id)
        with pytest.raises(pm.Error, match="key"):
            pm.Client(url, api_key="wrong").run(["a"])


def test_functions_are_served_as_tools_to_a_server(monkeypatch: pytest.MonkeyPatch) -> None:
    def digits(text: str, base: int | None = None) -> str:
        """Says "how many"."""
        return str(10 // len(text))

    @pm.tool(idempotent=True)
    async def double(digits: str) -> str:
        return digits * 2

    app = pm.asgi_app(digits, double, api_key="tools-key-123")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        tools_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        tools = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        thread = threading.Thread(target=tools.run, args=[[listener]], daemon=True)
        thread.start()
        Path("promptmill.toml").write_text(app.settings(tools_url))
        monkeypatch.setenv("TOOLS_KEY", "tools-key-123")
        with server() as (url, key):
            client = pm.Client(url, api_key=key)
            with pytest.warns(pm.FailedRowsWarning, match="ZeroDivisionError"):
                results = client.run(["ab", ""], steps={"digits": digits, "double": double})
            assert results[0].steps == {"digits": "5", "double": "55"}
            with pytest.raises(pm.InputError, match=r"tenants set`.*asgi_app"):
                client.run(["a"], steps={"other": lambda text: text})

        for path, token, body, status in [
            ("/digits", "wrong", "{}", 401),
            ("/other", "tools-key-123", "{}", 404),
            ("/digits", "tools-key-123", "[", 400),
        ]:
            with closing(HTTPConnection(*listener.getsockname())) as connection:
                connection.request("POST", path, body, {"authorization": f"Bearer {token}"})
                assert connection.getresponse().status == status
        tools.should_exit = True
        thread.join()
