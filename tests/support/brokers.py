"""Real Valkey servers, and riskwake's replicas around them."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis
from services import eventually, free_port, program, running

DEPLOY = Path(__file__).parents[2] / "deploy"


def listens(port):
    try:
        with redis.Redis("127.0.0.1", port, retry=None) as client:
            return client.ping()
    except redis.AuthenticationError:
        return True
    except redis.RedisError:
        return False


@contextmanager
def valkey(folder, *options, port=None):
    """With the settings that we ship. Yields the process, which has a `url`."""
    port = port or free_port()
    Path(folder).mkdir(exist_ok=True)
    command = [program("valkey-server"), DEPLOY / "valkey.conf", *options]
    command += ["--bind", "127.0.0.1", "--port", port, "--dir", folder]
    with running(command, lambda: listens(port)) as process:
        process.port, process.url = port, f"redis://127.0.0.1:{port}"
        yield process


@contextmanager
def valkey_cluster(folder):
    with ExitStack() as stack:
        options = ["--cluster-enabled", "yes", "--cluster-port"]
        nodes = [
            stack.enter_context(valkey(folder / f"node{n}", *options, free_port()))
            for n in range(3)
        ]
        addresses = [f"127.0.0.1:{node.port}" for node in nodes]
        create = [program("valkey-cli"), "--cluster", "create", *addresses, "--cluster-yes"]
        subprocess.run(create, check=True, capture_output=True)
        for node in nodes:
            with redis.Redis("127.0.0.1", node.port) as client:
                eventually(lambda client=client: client.cluster("info")["cluster_state"] == "ok")
        yield nodes
