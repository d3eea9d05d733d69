"""Opens the ports, and serves until told to stop."""

import errno
import gc
import logging
import socket
import ssl
import sys
from contextlib import ExitStack
from dataclasses import replace

import uvicorn
from prometheus_client import disable_created_metrics

from riskwake.model.errors import InputError
from riskwake.server.app import create_app
from riskwake.server.service import Service
from riskwake.server.settings import ServerSettings, is_loopback
from riskwake.util.faults import log

HTTP_PORT, GRPC_PORT = 4318, 4317
_GRACE_SECONDS = 10


class Server(uvicorn.Server):
    """Ready once it is made: connections wait until `serve_forever` takes them."""

    def __init__(self, settings: ServerSettings) -> None:
        _check_tls(settings)
        with ExitStack() as opened:
            self._socket = opened.enter_context(_listen(settings))
            self.service = _service(replace(settings, port=self._socket.getsockname()[1]))
            opened.callback(self.service.stop)
            self.grpc_port = self._start_grpc(settings, opened)
            self.service.start()
            self._opened = opened.pop_all()
        config = uvicorn.Config(
            create_app(self.service),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            log_config=None,
            access_log=False,  # a query can hold what someone searched for
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,  # longer than exporters wait between batches
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)

    def serve_forever(self) -> None:
        self.run([self._socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        self._opened.close()

    def _start_grpc(self, settings: ServerSettings, opened: ExitStack) -> int | None:
        """Unless told, gRPC's usual port goes with HTTP's, so that a second server can start."""
        if settings.grpc_port is None and settings.port != HTTP_PORT:
            return None
        from riskwake.server import otlp_grpc

        try:
            wanted = GRPC_PORT if settings.grpc_port is None else settings.grpc_port
            server, port = otlp_grpc.listen(self.service, wanted)
        except InputError as error:
            if settings.grpc_port is not None:
                raise
            log.warning("no gRPC: %s", error)
            return None
        server.start()
        opened.callback(lambda: server.stop(_GRACE_SECONDS).wait())
        return port


def serve(settings: ServerSettings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    disable_created_metrics()  # type: ignore[no-untyped-call]
    server = Server(settings)
    url, store = server.service.settings.url, server.service.store
    lines = [
        f"{' '.join(filter(None, ('riskwake', settings.role)))} is at {url}",
        f"  store      {store.name}{'' if store.runs(limit=1) else ' (no runs yet)'}",
    ]
    lines.append(f"  OTLP/HTTP  {url}/v1/traces")
    if server.grpc_port:
        lines.append(f"  OTLP/gRPC  {settings.address(server.grpc_port)}")
    lines += [f"  alerts to  {destination.name}" for destination in settings.destinations]
    print(*lines, sep="\n", file=sys.stderr, flush=True)
    if not is_loopback(settings.host) and not url.startswith("https://"):
        log.warning("without TLS, here or in a proxy, tokens and messages travel in the clear")
    gc.freeze()  # a batch makes thousands of short-lived objects, and few cycles
    gc.set_threshold(20_000)
    server.serve_forever()


def _service(settings: ServerSettings) -> Service:
    if settings.role is None:
        return Service(settings)
    from riskwake.server.cluster.service import Replica

    return Replica(settings)


def _listen(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        hint = "; choose another --port" if error.errno == errno.EADDRINUSE else ""
        where = settings.address(settings.port)
        raise InputError(f"cannot listen on {where}: {cause}{hint}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _check_tls(settings: ServerSettings) -> None:
    if settings.tls_cert:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            cause = f"--tls-cert and --tls-key must be a certificate and its key, in PEM: {error}"
            raise InputError(cause) from None
