"""`riskwake move`."""

from typing import Annotated

import typer

from riskwake.cli.options import StoreUrl
from riskwake.cli.terminal import progress
from riskwake.model.errors import InputError
from riskwake.store.location import store_url

EXAMPLES = """Examples:
riskwake move --to postgresql://riskwake@db/riskwake"""


def move(
    to: Annotated[str, typer.Option(help="An empty store: a PostgreSQL URL, or a path.")],
    store: StoreUrl = None,
) -> None:
    """Copy a whole store into an empty one. Stop its writers first. The source stays as it is."""
    if not to.strip():  # as from a variable that is not set
        raise InputError("--to needs a store")
    from riskwake.store import moving

    rows = moving.move(store_url(store), store_url(to), lambda tables: progress(tables, "Copying"))
    listed = ", ".join(f"{rows[name]:,} {name}" for name in ("runs", "steps", "labels", "profiles"))
    print(f"Copied {sum(rows.values()):,} rows, among them {listed}.")
