"""Live risk for multi-agent runs, and rollback to the step that went wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riskwake.agents.agents import Agents
    from riskwake.agents.run import AgentRun
    from riskwake.locate.scoring import StepScorer, Trace
    from riskwake.model.assessment import Assessment
    from riskwake.model.errors import (
        InputError,
        NotRepaired,
        RecoveryFailed,
        RiskwakeError,
        RunStopped,
    )
    from riskwake.model.events import (
        AlarmRaised,
        AttentionNeeded,
        Event,
        Labelled,
        Reviewed,
        RolledBack,
        RunEnded,
        RunStarted,
        StepScored,
    )
    from riskwake.model.report import Report
    from riskwake.model.run import Failed
    from riskwake.model.step import Step, ToolCall
    from riskwake.monitor.api import feedback, flush, watch
    from riskwake.monitor.context import capture, identify
    from riskwake.monitor.processor import span_processor
    from riskwake.monitor.repair import arepair, repair
    from riskwake.monitor.settings import Candidates
    from riskwake.pipeline.alerts.alert import Alert
    from riskwake.recover.plan import Plan
    from riskwake.recover.settings import Budget, Recovery, Replay, Undo
    from riskwake.replay.scope import correction
    from riskwake.review.judge import Judge
    from riskwake.review.reviewer import Reviewer
    from riskwake.risk.findings.check import NoFindings

__all__ = [
    "AgentRun",
    "Agents",
    "AlarmRaised",
    "Alert",
    "Assessment",
    "AttentionNeeded",
    "Budget",
    "Candidates",
    "Event",
    "Failed",
    "InputError",
    "Judge",
    "Labelled",
    "NoFindings",
    "NotRepaired",
    "Plan",
    "Recovery",
    "RecoveryFailed",
    "Replay",
    "Report",
    "Reviewed",
    "Reviewer",
    "RiskwakeError",
    "RolledBack",
    "RunEnded",
    "RunStarted",
    "RunStopped",
    "Step",
    "StepScored",
    "StepScorer",
    "ToolCall",
    "Trace",
    "Undo",
    "arepair",
    "capture",
    "correction",
    "feedback",
    "flush",
    "identify",
    "repair",
    "span_processor",
    "watch",
]

_HOMES = (
    "model.assessment",
    "model.errors",
    "model.events",
    "model.report",
    "model.run",
    "model.step",
    "monitor.api",
    "monitor.context",
    "monitor.repair",
    "agents.agents",
    "agents.run",
    "monitor.settings",
    "replay.scope",
    "recover.plan",
    "recover.settings",
    "pipeline.alerts.alert",
    "monitor.processor",
    "risk.findings.check",
    "locate.scoring",
    "review.judge",
    "review.reviewer",
)


def __getattr__(name: str) -> Any:
    # On first use, so that importing is quick, and the command line does not load the monitor.
    if name in __all__:
        for home in _HOMES:
            if value := getattr(import_module(f"riskwake.{home}"), name, None):
                globals()[name] = value
                return value
    raise AttributeError(f"module 'riskwake' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
