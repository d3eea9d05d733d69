"""The tables as they are now. A record is JSON in `body`; the other columns are for finding it."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


def _table(name: str, key: tuple[str, ...], **columns: Any) -> sa.Table:
    listed = (sa.Column(n, type_, primary_key=n in key) for n, type_ in columns.items())
    return sa.Table(name, metadata, *listed)


runs = _table(
    "runs",
    ("id",),
    id=sa.Text,
    app=sa.Text,
    conversation_id=sa.Text,
    status=sa.Text,
    success=sa.Boolean,  # with feedback applied, unlike the body
    risk=sa.Double,  # -1 until there is one, so that such runs sort last
    recovery=sa.Text,
    started_ns=sa.BigInteger,
    stored_ns=sa.BigInteger,  # by our clock, so that a sender's cannot defeat retention
    written_ns=sa.BigInteger,  # the last time; 0 if by 0.1.0, until `backfill` has come to it
    cut_short=sa.Boolean,  # the alarm stopped its first attempt
    draw=sa.BigInteger,  # the run's place in the labelling queue
    words=sa.Text,  # what a search looks through
    body=sa.Text,
)

steps = _table(
    "steps",
    ("run_id", "id"),
    run_id=sa.Text,
    id=sa.Text,
    agent=sa.Text,
    assessment=sa.Text,
    body=sa.Text,
)

# Apart from `runs`, because it can arrive first and must survive the run being written again.
feedback = _table(
    "feedback",
    ("run_id",),
    run_id=sa.Text,
    success=sa.Boolean,
    given_ns=sa.BigInteger,
    body=sa.Text,
)

labels = _table(
    "labels", ("id",), id=sa.Integer, run_id=sa.Text, step_id=sa.Text, says=sa.Text, origin=sa.Text
)

# One a run: a review made after the call had returned, or else that of the first attempt.
reviews = _table(
    "reviews",
    ("run_id",),
    run_id=sa.Text,
    app=sa.Text,
    selection=sa.Text,
    due_ns=sa.BigInteger,  # set while it waits for the server's reviewer
    tries=sa.Integer,
    asked_ns=sa.BigInteger,
    tokens=sa.BigInteger,
    failed=sa.Boolean,
    kind=sa.Text,
    person_failed=sa.Boolean,  # a person's verdict, given without sight of the review
    body=sa.Text,  # null until the reviewer has answered
)

external_ids = _table("external_ids", ("id", "run_id"), id=sa.Text, run_id=sa.Text)

# The agents, tools, kinds of fault and metadata of each run.
facets = _table(
    "facets",
    ("run_id", "facet", "value"),
    run_id=sa.Text,
    facet=sa.Text,
    value=sa.Text,
    app=sa.Text,
    started_ns=sa.BigInteger,  # null until the run is over, so that no period counts it
    failure=sa.Text,  # `known` or `estimated`, if the run's failure is put down to this
    repaired=sa.Boolean,
)

# How far each run that comes as spans has got. It has a row in `runs` only once it has a step.
arrivals = _table(
    "arrivals",
    ("run_id",),
    run_id=sa.Text,
    waiting=sa.Boolean,
    watched=sa.Boolean,
    touched_ns=sa.BigInteger,
    body=sa.Text,
)

# Every span that was accepted. A foreign span's body is what its run is assembled from.
spans = _table("spans", ("run_id", "id"), run_id=sa.Text, id=sa.Text, body=sa.Text)

traces = _table("traces", ("id",), id=sa.Text, run_id=sa.Text)

profiles = _table("profiles", ("id",), id=sa.Text, body=sa.LargeBinary)

fits = _table(
    "fits",
    ("app", "profile_id"),
    app=sa.Text,
    profile_id=sa.Text,
    fitted_ns=sa.BigInteger,
    body=sa.Text,
)

# A fit that is under way, or that failed, so that every replica can tell of it.
fit_jobs = _table(
    "fit_jobs",
    ("app",),
    app=sa.Text,
    started_ns=sa.BigInteger,
    touched_ns=sa.BigInteger,
    error=sa.Text,
)

# Written and deleted again, to learn whether a store that was full has room.
probes = _table("probes", ("id",), id=sa.Text, body=sa.LargeBinary)

# A stack per app, whose top is the active profile.
activations = _table("activations", ("id",), id=sa.Integer, app=sa.Text, profile_id=sa.Text)

# The runs that are being recovered, and by which process.
leases = _table(
    "leases",
    ("run_id",),
    run_id=sa.Text,
    app=sa.Text,
    machine=sa.Text,
    pid=sa.BigInteger,
    expires_ns=sa.BigInteger,
)

# What `riskwake.repair` needs, or why it was not kept.
late_records = _table(
    "late_records",
    ("run_id",),
    run_id=sa.Text,
    ended_ns=sa.BigInteger,
    body=sa.LargeBinary,
    refusal=sa.Text,
)

outbox = _table(
    "outbox",
    ("destination", "id"),
    id=sa.Text,
    destination=sa.Text,
    topic=sa.Text,
    created_ns=sa.BigInteger,
    due_ns=sa.BigInteger,  # null once it is delivered or given up on
    tries=sa.Integer,
    body=sa.Text,
)
