"""The seam between riskwake and a framework: what an adapter can rely on. See docs/adapters.md."""

from riskwake.engine.broadcast import Broadcast
from riskwake.model.errors import InputError
from riskwake.model.run import Barrier
from riskwake.model.step import Edge, Signals, Step, ToolCall
from riskwake.monitor.adapters import Adapter, Examination
from riskwake.monitor.live.call import Call
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.recorder import Recorder
from riskwake.monitor.live.watcher import Watcher
from riskwake.recover.intent import Entry
from riskwake.recover.runtime import AttemptEnded
from riskwake.replay.chat_request import ChatRequest, Reading, Removals, without_tags
from riskwake.replay.execution import JournalExecution
from riskwake.replay.journal import Journal
from riskwake.replay.model_call import ModelCall, signals_from_logprobs
from riskwake.replay.sampling import Sampling
from riskwake.replay.scope import speaker
from riskwake.replay.snapshots import Snapshot
from riskwake.util.plain import as_text, plain

__all__ = [
    "Adapter",
    "AttemptEnded",
    "Barrier",
    "Broadcast",
    "Call",
    "ChatRequest",
    "Edge",
    "Entry",
    "Examination",
    "Execution",
    "InputError",
    "Journal",
    "JournalExecution",
    "ModelCall",
    "Reading",
    "Recorder",
    "Removals",
    "Sampling",
    "Signals",
    "Snapshot",
    "Step",
    "ToolCall",
    "Watcher",
    "as_text",
    "plain",
    "signals_from_logprobs",
    "speaker",
    "without_tags",
]
