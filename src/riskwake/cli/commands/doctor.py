"""`riskwake doctor`."""

import sys
from collections.abc import Iterator
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskwake.cli.terminal import printable
from riskwake.formats.profile_file import load_profile
from riskwake.model.errors import InputError
from riskwake.store.location import is_postgresql, sqlite_path

if TYPE_CHECKING:
    from riskwake.monitor.adapters import Examination
    from riskwake.monitor.settings import Settings

EXAMPLES = """Examples:
riskwake doctor my_project.agent:app"""

_OK, _WARN, _NOTE = "ok  ", "warn", "note"


def doctor(
    app: Annotated[str, typer.Argument(metavar="MODULE:APP", help="The app, watched or not.")],
) -> None:
    """Say what can be traced and rolled back in an app. Imports it, and does not run it."""
    from riskwake.monitor.adapters import adapter_for

    target = _load(app)
    examination = adapter_for(target).examine(target)
    setup = _setup(examination.settings) if examination.settings else ()
    for mark, finding in (*_tracing(examination), *_recovery(examination), *setup):
        print(f"{mark}  {printable(finding)}")
    for note in examination.notes:
        print(f"{_NOTE}  {note}")


def _load(spec: str) -> object:
    module, _, name = spec.rpartition(":")
    if not module or not name:
        raise InputError(f"name the app as MODULE:APP, like my_project.agent:app, not {spec!r}")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    sys.path.insert(0, str(folder))
    try:
        return reduce(getattr, name.split("."), import_module(module))
    except Exception as error:
        raise InputError(f"cannot load {spec}: {type(error).__name__}: {error}") from None


def _tracing(found: "Examination") -> Iterator[tuple[str, str]]:
    if found.tested:
        yield _OK, f"{found.framework} is a tested version."
    else:
        yield (
            _WARN,
            f"{found.framework} is not a tested version; try a rollback before relying on it.",
        )
    if found.settings is None:
        yield _WARN, "The app is not watched. Add: app = riskwake.watch(app)"
    yield _OK, f"Traced: {', '.join(found.nodes)}."
    signals = found.settings.signals if found.settings else ()
    for model, gives_logprobs in found.models.items():
        if gives_logprobs or "confidence" in signals:
            yield _OK, f"{model} is asked for {'logprobs' if gives_logprobs else 'its confidence'}."
        else:
            other = '"confidence"' if "logprobs" in signals else '"logprobs"] or ["confidence"'
            yield (
                _NOTE,
                f"{model} gives no signal of its confidence. Risk needs none; "
                f"to ask for one, add signals=[{other}].",
            )


def _recovery(found: "Examination") -> Iterator[tuple[str, str]]:
    from riskwake.monitor.adapters import not_among
    from riskwake.recover.declarations import Declarations, how_to_declare
    from riskwake.recover.settings import Recovery

    recovery = found.settings and found.settings.recover
    if found.obstacle:
        yield _WARN, f"It can only be observed: {found.obstacle}."
    elif recovery is None:
        yield _NOTE, "It can be rolled back, but recovery is off. Add: recover=riskwake.Recovery()"
    else:
        yield _OK, "It can be rolled back."
    if found.settings and found.settings.check is None:
        yield _NOTE, "There is no check, so only an exception fails a run."
    declarations = Declarations(recovery or Recovery())
    tools = {tool: declarations.of("tools", tool, found.natures.get(tool)) for tool in found.tools}
    for tool, declared in tools.items():
        if declared:
            yield _OK, f"Tool {tool}: {declared if isinstance(declared, str) else 'undo'}."
        else:
            fix = how_to_declare("tools", tool, found.natures.get(tool))
            yield _WARN, f"Tool {tool} is undeclared, so no rollback passes it. Add: {fix}"
    for kind, named, known in (
        ("tool", recovery.tools if recovery else (), found.tools),
        ("node", recovery.nodes if recovery else (), found.nodes),
    ):
        for name in not_among(named, known):
            yield _WARN, f"The declared {kind} {name} was not found. Is it misspelt?"
    if recovery and recovery.replay:
        for tool, declared in tools.items():
            if declared != "repeat":
                yield _WARN, f"A run that calls {tool} gets no label by replay."


def _setup(settings: "Settings") -> Iterator[tuple[str, str]]:
    from riskwake.monitor.profiles import Profiles

    store = "PostgreSQL" if is_postgresql(settings.store) else sqlite_path(settings.store)
    yield _NOTE, f"Runs go to {store}{', and to a server' if settings.endpoint else ''}."
    if settings.profile:  # asking `Profiles` for it would write it to the store
        profile = load_profile(Path(settings.profile))
    else:
        profile = Profiles(settings).current().model.profile
    if profile.id is None:
        yield _NOTE, f"{settings.app} has no profile: no probabilities, alarm or guarantee yet."
    else:
        yield _OK, f"{settings.app} is scored with profile {profile.id}."
    if settings.on_alarm and not profile.risk.serves(settings.on_alarm):
        yield _WARN, "on_alarm does nothing until there is a profile with an alarm."
