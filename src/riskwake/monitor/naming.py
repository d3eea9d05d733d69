"""What a run is known by elsewhere, and the metadata that it can be filtered on."""

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry import trace

from riskwake.formats.metadata import bounded
from riskwake.model.run import Run
from riskwake.monitor.context import identity
from riskwake.util.faults import contained
from riskwake.util.plain import as_name

MAX_EXTERNAL_IDS = 16


def with_names(run: Run, metadata: Mapping[str, Any] | None, external_ids: Iterable[object]) -> Run:
    """As a call begins or resumes. What `identify` says wins over the framework's metadata."""
    with contained("metadata"):
        own, span = identity.get().metadata, trace.get_current_span().get_span_context()
        # Ours are also the first, and so stay when there are too many.
        run = run.replace(metadata=bounded({**own, **run.metadata, **(metadata or {}), **own}))
        return known_as(run, [*external_ids, span.is_valid and f"{span.trace_id:032x}"])
    return run


def known_as(run: Run, ids: Iterable[object]) -> Run:
    known = dict.fromkeys((*run.external_ids, *map(as_name, filter(None, ids))))
    return run.replace(external_ids=tuple(known)[-MAX_EXTERNAL_IDS:])
