"""`riskwake serve`."""

import os
import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from riskwake.cli.option_groups import with_option_groups
from riskwake.cli.options import StoreUrl
from riskwake.cli.reviewer_options import ReviewerFlags, ReviewSampleFlags
from riskwake.formats.profile_file import load_profile
from riskwake.model.errors import InputError
from riskwake.store.location import max_bytes, store_url
from riskwake.util.environment import setting
from riskwake.util.extras import require_extra

if TYPE_CHECKING:
    from riskwake.pipeline.alerts.destinations import Destination

EXAMPLES = """Examples:
riskwake serve
riskwake serve --store postgresql://riskwake@db/riskwake --host 0.0.0.0 --retain-days 30
riskwake serve --role worker --broker redis://valkey:6379 --store postgresql://riskwake@db/riskwake
Tokens and alerts' destinations are set in the environment: see docs/server.md."""


@with_option_groups
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For OTLP/HTTP, the API and the pages.")
    ] = 4318,
    store: StoreUrl = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs tokens.")] = "127.0.0.1",
    grpc_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="For OTLP/gRPC. Default: 4317, if --port is 4318."),
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(help="A profile for apps that have no active one.")
    ] = None,
    public_url: Annotated[
        str | None, typer.Option(help="The address that people use. Default: RISKWAKE_PUBLIC_URL.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A certificate chain, in PEM.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key, in PEM.")] = None,
    hook: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Is called with each alert. May be repeated."),
    ] = None,
    idle_seconds: Annotated[
        float, typer.Option(min=0.1, max=1e6, help="Seconds of silence that end a rootless run.")
    ] = 120,
    retain_days: Annotated[
        float | None, typer.Option(min=0, max=1e5, help="Delete unlabelled runs after this long.")
    ] = None,
    store_max_mb: Annotated[
        int | None,
        typer.Option(
            min=1, help="Delete the oldest runs past this. Default: RISKWAKE_STORE_MAX_MB, or 1024."
        ),
    ] = None,
    max_body_mb: Annotated[
        int, typer.Option(min=1, max=1024, help="The largest OTLP request, decompressed.")
    ] = 64,
    role: Annotated[
        Literal["receiver", "worker"] | None,
        typer.Option(help="One replica of many. Needs --broker, and a PostgreSQL store."),
    ] = None,
    broker: Annotated[
        str | None,
        typer.Option(help="Valkey or a Valkey Cluster, as a URL. Default: RISKWAKE_BROKER."),
    ] = None,
    claim_seconds: Annotated[
        float,
        typer.Option(min=1, max=3600, help="How long before a worker's entries go to another."),
    ] = 30,
    max_backlog: Annotated[
        int, typer.Option(min=1, help="The entries in the broker past which spans are refused.")
    ] = 20_000,
    auto_fit: Annotated[
        bool,
        typer.Option(
            "--auto-fit", help="Fit each app as its runs and labels come; activate if no worse."
        ),
    ] = False,
    *,
    reviewer: ReviewerFlags,
    sample: ReviewSampleFlags,
) -> None:
    """Receive spans, score and store their runs, and serve the pages, API and metrics."""
    require_extra("server", "the server")
    from riskwake.pipeline.alerts.destinations import destinations_from_environment
    from riskwake.server import serving
    from riskwake.server.access import Tokens
    from riskwake.server.settings import ServerSettings

    settings = ServerSettings(
        store=store_url(store),
        role=role,
        broker=broker or setting("RISKWAKE_BROKER"),
        claim_seconds=claim_seconds,
        max_backlog=max_backlog,
        auto_fit=auto_fit,
        host=host,
        port=port,
        grpc_port=grpc_port,
        public_url=public_url or setting("RISKWAKE_PUBLIC_URL"),
        tokens=Tokens.from_environment(),
        tls_cert=tls_cert and tls_cert.expanduser(),
        tls_key=tls_key and tls_key.expanduser(),
        profile=None if profile is None else load_profile(profile),
        destinations=[*destinations_from_environment(), *map(_hook, dict.fromkeys(hook or ()))],
        reviewer=sample.load(reviewer),
        idle_seconds=idle_seconds,
        max_age_seconds=retain_days * 86_400 if retain_days else None,
        max_store_bytes=store_max_mb * 2**20 if store_max_mb else max_bytes(),
        max_body_bytes=max_body_mb * 2**20,
    )
    serving.serve(settings)


def _hook(name: str) -> "Destination":
    from riskwake.pipeline.alerts.destinations import Function

    sys.path.append(os.fspath(Path.cwd()))
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--hook {name}: {error}") from None
    if not callable(function):
        raise InputError(f"--hook {name}: is not a function; write it as MODULE:FUNCTION")
    return Function(name, function)
