"""The tables as they are now. A record is JSON in `body`; the other columns are for finding it."""

import sqlalchemy as sa

metadata = sa.MetaData()

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("app", sa.Text),
    sa.Column("conversation_id", sa.Text),
    sa.Column("status", sa.Text),
    sa.Column("success", sa.Boolean),
    sa.Column("risk", sa.Double),
    sa.Column("started_ns", sa.BigInteger),
    sa.Column("body", sa.Text),
)

steps = sa.Table(
    "steps",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.Text),
    sa.Column("assessment", sa.Text),
)

# Apart from `runs`, because it can arrive first and must survive the run being written again.
feedback = sa.Table(
    "feedback",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("success", sa.Boolean),
    sa.Column("given_ns", sa.BigInteger),
    sa.Column("body", sa.Text),
)

labels = sa.Table(
    "labels",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.Text),
    sa.Column("step_id", sa.Text),
    sa.Column("says", sa.Text),
    sa.Column("origin", sa.Text),
)
