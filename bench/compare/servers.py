"""MinIO on loopback, and a relay that adds latency to its requests."""

import contextlib
import dataclasses
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path

DELAY_MS = 20
# The keys are made up. With them and a region, no SDK asks a cloud's metadata address.
S3_VARIABLES = {
    "AWS_ACCESS_KEY_ID": "compare",
    "AWS_SECRET_ACCESS_KEY": "compare-secret",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "no_proxy": "127.0.0.1",
}


@dataclasses.dataclass(frozen=True)
class Servers:
    direct: str  # MinIO's URL.
    delayed: str  # The relay's.
    processes: tuple[int, ...]

    def variables(self, delayed: bool = False) -> dict[str, str]:
        url = self.delayed if delayed else self.direct
        return S3_VARIABLES | {"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_S3": url}

    def cpu_seconds(self) -> float:
        ticks = 0
        for process in self.processes:
            fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12])  # In user and in kernel mode.
        return ticks / os.sysconf("SC_CLK_TCK")


def minio_program() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return Path(os.environ.get("STOKER_MINIO", cache / "stoker" / "minio" / "minio"))


def is_ready(url: str) -> bool:
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{url}/minio/health/cluster", timeout=5).close()
    except urllib.error.URLError:
        return False
    return True


@contextlib.contextmanager
def serve(folder: Path, relay_program: Path) -> Iterator[Servers]:
    """MinIO keeps its objects and its log in `folder`."""
    folder.mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    url = f"http://127.0.0.1:{port}"
    variables = {
        "MINIO_ROOT_USER": S3_VARIABLES["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": S3_VARIABLES["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "HOME": str(folder),
    }
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        minio = subprocess.Popen(
            [str(minio_program()), "server", f"{folder}/objects", "--address", f"127.0.0.1:{port}"],
            env=variables,
            stdout=log,
            stderr=log,
        )
        stack.enter_context(minio)
        stack.callback(minio.kill)
        deadline = time.monotonic() + 60
        while not is_ready(url):
            if minio.poll() is not None or time.monotonic() > deadline:
                raise OSError(f"MinIO did not start; see {log.name}")
            time.sleep(0.1)
        relay = subprocess.Popen(
            [str(relay_program), port, str(DELAY_MS)], stdout=subprocess.PIPE, text=True
        )
        stack.enter_context(relay)
        stack.callback(relay.kill)
        assert relay.stdout is not None
        yield Servers(url, relay.stdout.readline().strip(), (minio.pid, relay.pid))
