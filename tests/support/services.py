"""Real servers for tests: on loopback and free ports, and gone when the block ends."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(*names):
    """The path of the first of these that is installed. Without any, skips; in CI, fails."""
    for name in names:
        if found := shutil.which(name):
            return found
    refuse = pytest.fail if os.environ.get("CI") else pytest.skip
    return refuse(f"{names[-1]} is not installed; on Debian, `.ci/services` installs it")


def eventually(probe, seconds=60, saying=""):
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {saying}"
        time.sleep(0.05)
    return value


def answers(url):
    """For plain HTTP, so no certificates are loaded: that takes longer than the request."""
    try:
        return httpx.get(url, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def running(command, ready, stop=signal.SIGTERM, **options):
    """Runs a program, and yields its process once `ready()` holds."""
    with tempfile.TemporaryFile("a+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)

        def output():
            log.seek(0)
            return log.read()

        process.output = output
        try:
            eventually(lambda: process.poll() is not None or ready())
            assert process.poll() is None, output()
            yield process
        finally:
            process.send_signal(stop)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def postgresql():
    """Yields the URL of a new server's `postgres` database."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    binaries = Path(program(*debian, "initdb")).resolve().parent
    port = free_port()
    # A database for each test makes thousands of files, which a disk is slow to copy and delete.
    roomy = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 2 * 2**30
    with tempfile.TemporaryDirectory(dir="/dev/shm" if roomy else None) as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            shutil.chown(folder, "postgres")
            options["user"] = "postgres"
        initdb = [binaries / "initdb", "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-sync"], check=True, capture_output=True, **options)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        with running(
            [binaries / "postgres", "-D", folder, "-F", "-k", "", *address],
            lambda: subprocess.run([binaries / "pg_isready", "-q", *address]).returncode == 0,
            stop=signal.SIGQUIT,  # at once: its files are about to go
            **options,
        ):
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"


@contextmanager
def pgbouncer(url):
    """Yields this database's URL through PgBouncer, which pools two sessions by transaction."""
    upstream, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={upstream.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
            "server_round_robin = 1\n"
        )
        command = [program("/usr/sbin/pgbouncer", "pgbouncer"), Path(folder, "pgbouncer.ini")]
        options = {"user": "postgres"} if os.geteuid() == 0 else {}
        with running(command, lambda: accepts(port), cwd=folder, **options):
            yield url.replace(f":{upstream.port}/", f":{port}/")


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def new_database(url):
    """The URL of an empty database on the server that `postgresql()` started."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


@pytest.fixture(scope="session")
def postgresql_server():
    with postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def any_store(request, tmp_path):
    """The URL of an empty store, of each kind in turn. A conftest imports both fixtures."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/any.db"
    return new_database(request.getfixturevalue("postgresql_server"))


@contextmanager
def prometheus(config):
    """Yields the URL of a Prometheus with this configuration file."""
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        command = [program("prometheus"), f"--config.file={config}"]
        command += [f"--web.listen-address={address}", f"--storage.tsdb.path={folder}"]
        with running(command, lambda: answers(f"http://{address}/-/ready")):
            yield f"http://{address}"


@contextmanager
def alertmanager(config):
    """Yields the URL of an Alertmanager with this configuration file."""
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        command = [program("prometheus-alertmanager", "alertmanager"), f"--config.file={config}"]
        command += [f"--web.listen-address={address}", f"--storage.path={folder}"]
        command += ["--cluster.listen-address="]
        with running(command, lambda: answers(f"http://{address}/-/ready")):
            yield f"http://{address}"
