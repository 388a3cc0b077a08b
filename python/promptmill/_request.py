"""From a call's keywords to the request that the engine reads."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ._errors import KEYWORDS, InputError
from ._options import Step
from ._results import Models

if TYPE_CHECKING:
    from ._function import Function

# The command line reads these files, so that they mean the same here as there.
_FILE_OPTIONS = ("prompt_file", "system_file", "flow", "schema")
# With `tools`, a job is a flow of one step, which has this name and takes these options.
_AGENT_STEP = "answer"
_AGENT_OPTIONS = ("tools", "max_turns", "prompt", "prompt_file", "schema", "choices")


class Request:
    def __init__(self, options: Mapping[str, Any]) -> None:
        job = {KEYWORDS.get(name, name): it for name, it in options.items() if it is not None}
        self.progress: bool | None = job.pop("progress", None)
        self.flags = ["--fresh"] if job.pop("fresh", False) else []
        """For the options that only the command line has."""
        self.functions: dict[str, Function] = {}
        self._job_model = _model_of(job.get("schema"))
        self.models = Models(self._job_model, {})

        for name in ("prompt", "system"):
            _check_template(name, job)
        if "tools" in job and "steps" not in job:
            agent = {name: job.pop(name) for name in _AGENT_OPTIONS if name in job}
            job["steps"] = {_AGENT_STEP: agent}
        for name in _FILE_OPTIONS:
            if isinstance(job.get(name), (str, os.PathLike)):
                self.flags.append(f"--{name.replace('_', '-')}={os.fspath(job.pop(name))}")
        if isinstance(job.get("steps"), Mapping):
            job["steps"] = {name: self._step(name, step) for name, step in job["steps"].items()}
        self.job = _plain(job)
        """The fields of the HTTP API's job."""

    def _step(self, name: str, given: Any) -> dict[str, Any]:
        if callable(given):
            given = {"tool": given}
        options = given.options if isinstance(given, Step) else given
        if not isinstance(options, Mapping):
            raise InputError(f"step `{name}` must be a function, or a Step such as Step(prompt=…)")
        step: dict[str, Any] = {key: value for key, value in options.items() if value is not None}

        inherits_schema = not step.keys() & {"schema", "choices", "tool"}
        model = self._job_model if inherits_schema else _model_of(step.get("schema"))
        steps = {**self.models.steps, name: model} if model else self.models.steps
        self.models = Models(model, steps)
        for field in ("prompt", "system"):
            _check_template(field, step)
            if f"{field}_file" in step:
                step[field] = _read(name, step.pop(f"{field}_file"), lambda text: text.rstrip("\n"))
        if isinstance(step.get("schema"), (str, os.PathLike)):
            step["schema"] = _read(name, step["schema"], json.loads)
        if callable(step.get("tool")):
            function = self._add(step["tool"], step=name)
            step["tool"] = function.name
            step["arguments"] = {**_arguments(function), **step.get("arguments", {})}
        if "tools" in step:
            tools = step["tools"]
            tools = [tools] if callable(tools) or isinstance(tools, str) else tools
            step["tools"] = [self._add(it).name if callable(it) else it for it in tools]
        return _plain(step)

    def _add(self, given: Callable[..., Any], step: str | None = None) -> Function:
        from ._function import Function

        function = Function(given, is_step=step is not None)
        known = self.functions.get(function.name)
        if known and (known.target, known.settings) == (function.target, function.settings):
            known.is_step |= function.is_step
            known.is_tool |= function.is_tool
            return known
        if step and (known or function.name == "<lambda>"):
            function.name = f"{function.name.strip('<>')}_{step}"
        elif known or function.name == "<lambda>":
            raise InputError(
                f"a tool needs a name of its own, which `{function.name}` is not; "
                "give it one with pm.tool(name=…)(function)"
            )
        self.functions[function.name] = function
        return function


def _check_template(name: str, options: Mapping[str, Any]) -> None:
    """Refuses a file's name as a template, since the user would pay to send only that name."""
    text = options.get(name)
    if text is not None and f"{name}_file" in options:
        raise InputError(f"give `{name}` or `{name}_file`, not both")
    if isinstance(text, os.PathLike) or (isinstance(text, str) and os.path.isfile(text)):  # noqa: PTH113
        raise InputError(f"`{name}` is a file's name; to send its text, give it as `{name}_file`")


def _arguments(function: Function) -> dict[str, str]:
    """A parameter that has a default need not name a column."""
    return {
        it.name: "{{" + it.name + ("" if it.default is it.empty else "|default(none)") + "}}"
        for it in function.signature.parameters
    }


def _model_of(schema: Any) -> Any:
    return schema if hasattr(schema, "model_json_schema") else None


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    """Turns Python's ways of giving an option into JSON's."""
    if model := _model_of(options.get("schema")):
        options["schema"] = model.model_json_schema()
    price = options.get("price")
    if isinstance(price, (tuple, list)) and len(price) == 2:
        options["price"] = {"input": price[0], "output": price[1]}
    if "fallback" in options:
        targets = options["fallback"]
        targets = [targets] if isinstance(targets, (str, Mapping)) else targets
        options["fallback"] = [_target(target) for target in targets]
    for name, value in options.items():
        if hasattr(value, "astimezone"):
            options[name] = value if value.tzinfo else value.astimezone()
        # As JSON it would be null, and a budget of null is no budget at all.
        elif isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"`{name}` is {value}; give a finite number, or None")
    return options


def _target(target: Any) -> Any:
    if not isinstance(target, str):
        return target
    provider, _, model = target.partition(":")
    return {"provider": provider, "model": model or None}


def _read(step: str, path: str | os.PathLike[str], parse: Callable[[str], Any]) -> Any:
    from pathlib import Path

    try:
        return parse(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(
            f"step `{step}`: {path} is not UTF-8 text; save it as plain text in UTF-8"
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"step `{step}`: cannot read {path}: {error}") from None
