"""A recovery that is cancelled or killed repeats no more than the bare app, and hides no undo."""

import asyncio
import os
import subprocess
import sys

import pytest
import stops
from stops import WAYS, World

import riskwake

CANCELLED, KILLED = range(10), range(100, 106)


def assert_no_worse(world, bare, cli, *, forgotten=()):
    """`forgotten`: the effects of which a kill left the app's own state no trace."""
    assert riskwake.flush(30)
    stopped_in = next(stage.wave for stage in world.stages if world.point.endswith(stage.name))
    for stage in world.stages:
        # Whether a sibling's result was saved before the stop is a race in the bare app too.
        racing = stage.wave == stopped_in and not world.point.endswith(stage.name)
        allowed = max(bare.standing()[stage.name], 1 + (racing or stage.name in forgotten))
        assert world.standing()[stage.name] <= allowed, (world.point, world.lines())

    runs = cli("runs", "--store", world.store, "--app", world.app, "--json").lines
    assert runs
    assert "running" not in [run["status"] for run in runs]
    lines = world.lines()
    if "stopped" in lines:
        told = " ".join(e.message for e in world.told if isinstance(e, riskwake.AttentionNeeded))
        begun = [line.split()[1] for line in lines[: lines.index("stopped")] if "undid" in line]
        for name in begun + world.point.split()[2:]:
            assert f"do_{name}" in told, (world.point, lines)


@pytest.mark.parametrize("way", WAYS)
def test_a_cancelled_recovery(way, tmp_path, cli):
    stopped = 0
    for seed in CANCELLED:
        bare, world = (World(tmp_path / f"{seed} {w}", seed, watched=w) for w in (False, True))
        _, made = (asyncio.run(stops.cancel_and_resume(WAYS[way], w)) for w in (bare, world))
        # A Pydantic AI agent keeps no state at all.
        assert_no_worse(world, bare, cli, forgotten=made if way == "in_pydantic_ai" else ())
        stopped += "stopped" in world.lines()
    assert stopped > len(CANCELLED) / 2


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The folder of all the killed apps. One process forks them, since its imports are slow."""
    folder = tmp_path_factory.mktemp("killed")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    cases = [f"{way}:{seed}" for way in WAYS for seed in KILLED]
    command = [sys.executable, stops.__file__, folder, *cases]
    subprocess.run(command, env=environment, cwd=folder, check=True)
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a dead process's lease must run out")
@pytest.mark.parametrize("way", WAYS)
def test_a_killed_recovery(way, killed, cli):
    async def resume(world):
        async with WAYS[way](world) as call:
            await stops.resume(call)

    stopped = 0
    for seed in KILLED:
        bare, world = (World(killed / f"{way}:{seed} {w}", seed, watched=w) for w in (False, True))
        if "stopped" in world.lines():
            stopped += 1
            # A team's state is in memory: bare too, it does again all that it had done.
            forgotten = world.standing() if way in ("in_autogen", "in_pydantic_ai") else ()
            asyncio.run(resume(bare))
            asyncio.run(resume(world))
            assert_no_worse(world, bare, cli, forgotten=forgotten)
    assert stopped > len(KILLED) / 2
