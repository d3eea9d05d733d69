"""Lists all that a program may rely on, one fact a line."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import typing
from pathlib import Path

import typer.main
from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel

import riskwake
from riskwake.cli import app as command_line

MODULES = ("riskwake", "riskwake.adapter", "riskwake.testing")
PAGES = ("/", "/runs", "/label", "/calibration", "/recovery", "/openapi.json")
MADE_BY_RISKWAKE = {"AgentRun", "Call", "Entry", "Journal", "Recorder", "Watcher"}
"""Exported for annotations. Nobody else calls their constructors."""
ONLY = {
    "Journal": "recorder agent answered result joined_by speaking model tool tells guard "
    "begin_from edges record adopt",
    "Sampling": "reply",
}
"""Of these, docs/adapters.md promises no other member. The shipped adapters use more."""
INTERNAL = re.compile(
    r"python (ChatRequest.(has_history|is_free_text|last_role|texts)|Reading.(content|step_fields)"
    r"|Recorder.describe|Settings.holds|Watcher.conversation|Watcher.open.wait)\b"
)
"""Likewise for the shipped adapters alone."""


def surface(server):
    """The docs list the attributes of spans, and tests/formats holds the code to that list."""
    python = (fact for fact in _python() if not INTERNAL.match(fact))
    return {*python, *_commands(), *_routes(server), *_metrics(), *_names_in_source()}


def _ours(value):
    return inspect.isclass(value) and value.__module__.startswith("riskwake.")


def _python():
    waiting, seen = [], set()
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"import {module.__name__} {name}"
            value = getattr(module, name)
            if inspect.isfunction(value):
                yield from _parameters(name, value)
            elif _ours(value):
                waiting.append(value)
                if name not in MADE_BY_RISKWAKE and not getattr(value, "_is_protocol", False):
                    yield from _constructor(value)
    while waiting:
        if (cls := waiting.pop()) not in seen:
            seen.add(cls)
            facts, only = _members(cls, waiting), ONLY.get(cls.__name__, "").split()
            yield from (f for f in facts if not only or re.search(r"\.(\w+)", f)[1] in only)


def _constructor(cls):
    if issubclass(cls, BaseModel):
        for field, info in cls.model_fields.items():
            yield f"python {cls.__name__}({field}{'' if info.is_required() else '=…'})"
    elif inspect.isfunction(cls.__init__):
        yield from _parameters(cls.__name__, cls.__init__)


def _members(cls, reachable):
    """Also adds to `reachable` the classes of ours that the fields and properties lead to."""
    name, lineage = cls.__name__, list(filter(_ours, cls.__mro__))
    for base in cls.__mro__[1:]:
        if base.__name__ in riskwake.__all__ or base in (ValueError, Exception, BaseException):
            yield f"python {name} is a {base.__name__}"
    types = {}
    if issubclass(cls, BaseModel):
        cls.model_rebuild()
        types = {field: info.annotation for field, info in cls.model_fields.items()}
    for base in lineage:
        types = dict.fromkeys(re.findall(r"self\.([a-z]\w*)", inspect.getsource(base))) | types
        if not issubclass(base, BaseModel):
            types |= inspect.get_annotations(base)
        for member, value in vars(base).items():
            if isinstance(value, property):
                types[member] = value.fget.__annotations__.get("return")
            elif inspect.isroutine(value) and not member.startswith(("_", "model_", "test_")):
                types[member] = None
                yield from _parameters(f"{name}.{member}", getattr(cls, member))
    for member, annotation in types.items():
        if not member.startswith(("_", "model_")):
            yield f"python {name}.{member}"
            for part in _parts(annotation):
                if _ours(part) and (dataclasses.is_dataclass(part) or issubclass(part, BaseModel)):
                    reachable.append(part)
                elif typing.get_origin(part) is typing.Literal:
                    yield from (f"python {name}.{member} may be {v!r}" for v in part.__args__)


def _parts(annotation):
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts(argument)


def _parameters(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        shown = str(parameter.replace(annotation=parameter.empty))
        shown = re.sub(r"<.*>", "…", shown)
        positional = parameter.kind < parameter.VAR_POSITIONAL
        yield f"python {name}({shown}){f' at {position}' * positional}"


def _commands():
    for name, command in typer.main.get_command(command_line).commands.items():
        yield f"command {name}"
        for parameter in command.params:
            default = "" if parameter.default is None else f" = {parameter.default}"
            for spelling in parameter.opts:
                yield f"command {name} {spelling}{' (required)' if parameter.required else default}"


def _routes(server):
    described = server.get("/openapi.json").json()
    schemas = described["components"]["schemas"]

    def fields(schema, path):
        if "$ref" in schema:
            schema = schemas[schema["$ref"].rpartition("/")[2]]
        for name, part in schema.get("properties", {}).items():
            yield f"{path}.{name}"
            if "JsonValue" not in str(part.get("$ref", part.get("anyOf"))):
                yield from fields(part, f"{path}.{name}")
        for part in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
            yield from fields(part, path)

    for page in PAGES:
        if server.get(page).status_code != 404:
            yield f"route GET {page}"
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "query":
                    yield f"{route} ?{parameter['name']}"
            bodies = [("takes", operation.get("requestBody", {}))]
            bodies += [("gives", r) for code, r in operation["responses"].items() if code < "3"]
            for direction, body in bodies:
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                yield from fields(schema, f"{route} {direction} ")


def _metrics():
    for found in pkgutil.walk_packages(riskwake.__path__, "riskwake."):
        if found.name.startswith(("riskwake.util", "riskwake.pipeline", "riskwake.server")):
            for metric in vars(importlib.import_module(found.name)).values():
                if isinstance(metric, MetricWrapperBase):
                    labels = ",".join(metric._labelnames)
                    yield f"metric {metric._name}{{{labels}}} {metric._type}"


def _names_in_source():
    for path in Path(riskwake.__file__).parent.rglob("*.py"):
        for name in re.findall(r"RISKWAKE_[A-Z_]*[A-Z]\b", path.read_text(encoding="utf-8")):
            yield f"environment {name}"
