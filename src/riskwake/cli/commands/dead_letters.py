"""`riskwake dead-letters`."""

from contextlib import closing
from datetime import datetime
from typing import Annotated

import typer

from riskwake.cli.terminal import print_json, printable
from riskwake.model.errors import InputError
from riskwake.util.environment import setting

EXAMPLES = """Examples:
riskwake dead-letters --broker redis://valkey:6379
riskwake dead-letters --replay"""


def dead_letters(
    broker: Annotated[
        str | None, typer.Option(help="Valkey's URL. Default: RISKWAKE_BROKER.")
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Give them to the workers again.")
    ] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Delete them for good.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each with its spans.")] = False,
) -> None:
    """List the entries that no worker could handle."""
    if replay and discard:
        raise InputError("choose one of --replay and --discard")
    if not (broker := broker or setting("RISKWAKE_BROKER")):
        raise InputError("name the broker with --broker or RISKWAKE_BROKER")
    from riskwake.server.cluster.streams import Streams

    count = 0
    with closing(Streams(broker)) as streams:
        for entry in streams.dead_letters():
            count += 1
            if as_json:
                fields = {"shard": entry.shard, "id": entry.id, "reason": entry.reason}
                print_json({**fields, "parcel": entry.batch.decode(errors="replace")})
            else:
                died = datetime.fromtimestamp(int(entry.id.partition("-")[0]) / 1000)
                size = f"shard {entry.shard:2}  {len(entry.batch):9,} bytes"
                print(f"{died:%b %d %H:%M:%S}  {size}  {printable(entry.reason)}")
            if replay:
                streams.revive(entry)
            elif discard:
                streams.discard(entry)
    if not as_json:
        fate = " replayed" if replay else " discarded" if discard else ""
        print(f"{count} dead letter{'s' * (count != 1)}{fate}.")
