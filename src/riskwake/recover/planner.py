"""Where to roll back to: as far as the suspects, and never past a barrier."""

from collections.abc import Collection, Sequence

from riskwake.model.report import Report
from riskwake.model.run import Barrier, Rollback
from riskwake.recover.correction import Redactor, compose
from riskwake.recover.plan import Plan
from riskwake.recover.runtime import Rewindable
from riskwake.recover.settings import Recovery


class Planner:
    """Plans for one failed attempt."""

    def __init__(
        self,
        recovery: Recovery,
        report: Report,
        runtime: Rewindable,
        barriers: Sequence[Barrier],
        redactors: Sequence[Redactor],
        *,
        is_last: bool,
    ) -> None:
        self._recovery, self._report, self._runtime = recovery, report, runtime
        self._steps = report.messages
        self._barriers = {barrier.step_id: barrier for barrier in barriers}
        self._redactors, self._is_last = redactors, is_last

    def propose(self) -> Plan | Rollback:
        """A plan, or the decision that there can be none."""
        failed = self._report.attempts[self._report.run.standing]
        suspects = failed.suspects.steps if failed.suspects else ()
        steps, barriers = self._clip(suspects)
        if not steps:
            # Every suspect is out of reach: go back as near to them as is safe.
            steps, more = self._clip(range(min(suspects, default=0), len(self._steps)))
            barriers = barriers or more
        if not steps:
            return _blocked(barriers)
        accused = steps
        # Nothing says how often an unfitted set misses, so the last attempt does not rely on one.
        if self._is_last and not (failed.suspects and failed.suspects.guarantee):
            accused = steps = self._clip(range(len(self._steps)))[0]
        return Plan(
            attempt=len(self._report.attempts),
            steps=steps,
            agents=self._agents(accused),
            correction=compose(self._recovery.correction, self._report, suspects, self._redactors),
            barriers=barriers,
        )

    def resume(self, earlier: Plan | None, wait: float) -> Plan | Rollback:
        """From the call that failed. Nobody is corrected, but an earlier correction goes on."""
        failed = [index for index, step in enumerate(self._steps) if step.error]
        steps, barriers = self._clip(failed[-1:] or range(len(self._steps))[-1:])
        if not steps:
            return _blocked(barriers)
        return Plan(
            attempt=len(self._report.attempts),
            steps=steps,
            agents=earlier.agents if earlier else (),
            correction=earlier.correction if earlier else None,
            wait=wait,
        )

    def enforce(self, plan: Plan) -> tuple[Rollback, set[str]]:
        """Cuts a plan back to what is safe. Returns the decision, and the step ids to discard."""
        steps, barriers = self._clip(plan.steps)
        barriers = _distinct([*plan.barriers, *barriers])
        if not steps:
            return _blocked(barriers), set()
        redo = self._runtime.reach([self._steps[index].id for index in steps])
        rollback = Rollback(
            decision="rolled_back" if self._recovery._acts else "dry_run",
            redo=tuple(index for index, step in enumerate(self._steps) if step.id in redo),
            barriers=barriers,
            correction=plan.correction,
        )
        return rollback, redo

    def _clip(self, indices: Collection[int]) -> tuple[tuple[int, ...], tuple[Barrier, ...]]:
        """The steps that can safely run again, and the barriers in the way of the others."""
        safe = []
        in_the_way: list[Barrier] = []
        for index in sorted(set(indices)):
            step = self._steps[index]
            if crossed := self._crossed([step.id]):
                in_the_way += crossed
            elif step.kind != "user":  # a person's words are the input, not ours to redo
                safe.append(index)
        return tuple(safe), _distinct(in_the_way)

    def _crossed(self, step_ids: Collection[str]) -> tuple[Barrier, ...]:
        if not self._barriers:
            return ()
        reach = self._runtime.reach(step_ids)
        return _distinct([barrier for id_, barrier in self._barriers.items() if id_ in reach])

    def _agents(self, indices: Collection[int]) -> tuple[str, ...]:
        """The suspects. A tool cannot be corrected, so for one: its caller and its readers."""
        accused = set(indices)
        tools = {index for index in accused if self._steps[index].kind == "tool"}
        callers = {parent for index in tools for parent in self._report.steps[index].parents}
        return tuple(
            dict.fromkeys(
                step.agent
                for step in self._report.steps
                if step.kind == "agent"
                and (step.index in accused or step.index in callers or tools & set(step.parents))
            )
        )


def _distinct(barriers: Sequence[Barrier]) -> tuple[Barrier, ...]:
    return tuple({barrier.reason: barrier for barrier in barriers}.values())


def _blocked(barriers: tuple[Barrier, ...]) -> Rollback:
    reason = "a barrier is in the way" if barriers else "no step can run again"
    return Rollback(decision="blocked", reason=reason, barriers=barriers)
