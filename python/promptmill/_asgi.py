"""Functions as HTTP tools, for jobs that run on a server or on AWS."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, MutableMapping
from typing import TYPE_CHECKING, Any

from ._errors import InputError
from ._json import encode, utf8
from ._tool import Tool, tool

if TYPE_CHECKING:
    from ._function import Function, Reply
    from ._runner import Runner

_Message = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]

_BODY_BYTES_MAX = 16 << 20


def asgi_app(*functions: Callable[..., Any], api_key: str | None) -> ToolApp:
    """An ASGI app that serves each function at `POST /NAME`.

    Args:
        api_key: The bearer token that callers must send. None lets anyone call the functions.
    """
    return ToolApp(functions, api_key)


class _Refusal(Exception):
    """Its arguments are a status and a message."""


class ToolApp:
    def __init__(self, functions: tuple[Callable[..., Any], ...], api_key: str | None) -> None:
        from ._function import Function

        if api_key is not None and not api_key.strip():
            raise InputError("`api_key` is empty; give a key, or None to let anyone call")
        self._authorization = api_key and f"Bearer {api_key.strip()}".encode()
        # A function without `@tool` counts as not idempotent, since a model may be its caller.
        tools = [it if isinstance(it, Tool) else tool(it) for it in functions]
        served = [Function(function, is_step=True) for function in tools]
        self._functions = {function.name: function for function in served}
        if len(self._functions) < len(served) or "<lambda>" in self._functions:
            raise InputError("each function needs a name of its own; use pm.tool(name=…)")
        self._runners: dict[object, Runner] = {}

    def settings(self, url: str, *, api_key_env: str = "TOOLS_KEY") -> str:
        """The tables for `promptmill.toml` that define these tools, if the app is at `url`."""
        tables = []
        for name, function in self._functions.items():
            settings = {
                "url": f"{url.rstrip('/')}/{name}",
                "description": function.description,
                "parameters": function.signature.schema(for_step=True),
                "idempotent": function.settings.idempotent,
                "timeout": f"{round(min(function.settings.timeout_seconds, 3600) * 1000)}ms",
                "max_concurrency": function.max_concurrency,
                "api_key_env": api_key_env if self._authorization else None,
            }
            tables.append("\n".join([f"[tools.{name}]", *_toml_pairs(settings), ""]))
        return "\n".join(tables)

    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        if scope["type"] != "http":
            return
        try:
            headers = dict(scope["headers"])
            function = self._route(scope, headers.get(b"authorization", b""))
            key = headers.get(b"idempotency-key", b"").decode(errors="replace")
            reply = await self._call(function, await _arguments(receive), key)
            status, text = (422 if reply.is_error else 200), reply.text
        except _Refusal as refusal:
            status, text = refusal.args
        body = utf8(text)
        fields = {
            b"content-type": b"text/plain; charset=utf-8",
            b"content-length": b"%d" % len(body),
        }
        await send({"type": "http.response.start", "status": status, "headers": [*fields.items()]})
        await send({"type": "http.response.body", "body": body})

    def _route(self, scope: _Message, authorization: bytes) -> Function:
        from hmac import compare_digest

        if self._authorization and not compare_digest(authorization, self._authorization):
            raise _Refusal(401, "the key is missing or wrong; check the tool's `api_key_env`")
        function = self._functions.get(scope["path"].rpartition("/")[2])
        if function is None:
            raise _Refusal(404, f"no such tool; use one of {', '.join(self._functions)}")
        if scope["method"] != "POST":
            raise _Refusal(405, "a tool takes a POST of its arguments as JSON")
        return function

    async def _call(self, function: Function, arguments: dict[str, Any], key: str) -> Reply:
        import asyncio
        from concurrent.futures import Future

        from ._runner import Runner

        loop = asyncio.get_running_loop()
        if loop not in self._runners:
            self._runners = {loop: Runner(self._functions.values(), loop)}
        answer: Future[Reply | None] = Future()
        answer.set_running_or_notify_cancel()
        call = {"function": function.name, "arguments": arguments, "key": key}
        self._runners[loop].start(call, answer.set_result)
        if (reply := await asyncio.wrap_future(answer)) is None:
            raise _Refusal(504, "the function was cancelled, or ran past its `timeout_seconds`")
        return reply


async def _arguments(receive: _Receive) -> dict[str, Any]:
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
        if len(body) > _BODY_BYTES_MAX:
            raise _Refusal(413, f"the arguments are over {_BODY_BYTES_MAX} bytes; send less")
    try:
        arguments = json.loads(body)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise _Refusal(400, "the body must be a JSON object of the arguments")
    return arguments


def _toml_pairs(table: dict[str, Any]) -> list[str]:
    """TOML has no null, so such a value is left out."""
    return [
        f"{key if key.isascii() and key.isidentifier() else _toml(key)} = {_toml(value)}"
        for key, value in table.items()
        if value is not None
    ]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_toml_pairs(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(_toml(item) for item in value if item is not None) + "]"
    return encode(value).replace("\x7f", "\\u007f")
