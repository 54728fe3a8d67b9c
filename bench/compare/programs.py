"""Runs the benchmarks and the peers, and reads their numbers."""

import dataclasses
import json
import math
import os
import subprocess
import time
from pathlib import Path
from typing import Any, Protocol

from servers import Servers

ROOT = Path(__file__).resolve().parents[2]
PEER_SOURCES = ROOT / "bench" / "peers"
BUILD = ROOT / "build" / "release"
BENCHMARKS = BUILD / "bench"

# The conda-forge packages of each peer's environment.
PEER_PACKAGES = {
    "torch": "python=3.11 pytorch-cpu torchvision pillow numpy",
    "tf": "python=3.11 tensorflow-cpu",
    "dali": "python=3.11 nvidia-dali-python",
    "horovod": "horovod pytorch-cpu=2.1.0",
    "loaders": "python=3.11 pytorch-cpu torchvision pillow pip",
}
# What pip adds to an environment.
PEER_WHEELS = {"loaders": "datasets litdata webdataset"}
# The peers' logs stay quiet, they compute on two threads, and they talk only to this host.
PEER_VARIABLES = {
    "PYTHONWARNINGS": "ignore",
    "PYTHONDONTWRITEBYTECODE": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "OMP_NUM_THREADS": "2",
    "NO_GCE_CHECK": "true",
    "GLOO_SOCKET_IFNAME": "lo",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "HYDRA_IFACE": "lo",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
}
# glibc then keeps freed memory, which spares the peers their page faults.
TUNED_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_ARENA_MAX": "1",
}

Numbers = dict[str, float]


class RunError(Exception):
    """A program failed, or did not print what it should."""


@dataclasses.dataclass(frozen=True)
class Setting:
    peers: Path
    work: Path  # For the data, and the peer that is compiled.
    seconds: float
    has_data: bool
    servers: Servers | None = None

    def python(self, peer: str) -> Path:
        return self.peers / peer / "bin" / "python"

    def has(self, peer: str | None) -> bool:
        return peer is None or self.python(peer).exists()

    def run(self, command: list[Any], tuned_malloc: bool = False, delayed: bool = False) -> str:
        environment = os.environ | PEER_VARIABLES | (TUNED_MALLOC if tuned_malloc else {})
        environment["STOKER_BENCH_SECONDS"] = str(self.seconds)
        if self.has_data:
            environment["STOKER_BENCH_DATA"] = str(self.work / "data")
        if self.servers:
            environment |= self.servers.variables(delayed)
        words = list(map(str, command))
        try:
            result = subprocess.run(
                words, env=environment, capture_output=True, text=True, check=False, timeout=900
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise RunError(f"{' '.join(words)}: {error}") from error
        if result.returncode != 0:
            raise RunError(f"{' '.join(words)} failed:\n{result.stderr}")
        return result.stdout


class Program(Protocol):
    @property
    def peer(self) -> str | None:
        """The environment that it needs."""

    def run(self, setting: Setting) -> Numbers: ...


def printed_numbers(output: str) -> Numbers:
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {name: value for line in lines for name, value in line.items()}


def with_peak_memory(command: list[Any]) -> list[Any]:
    """Makes it print "KiB". A child of this process would inherit its peak."""
    return ["/usr/bin/time", '--format={"KiB": %M}', "--output=/dev/stdout", *command]


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """One of ours. It gives its counters, and "us" for the time of an iteration."""

    folder: str
    name: str
    stretch: int = 1
    peer = None

    def run(self, setting: Setting) -> Numbers:
        output = setting.run(
            [
                BENCHMARKS / self.folder / f"{self.folder}_bench",
                f"--benchmark_filter=^{self.name}(/|$)",
                f"--benchmark_min_time={setting.seconds * self.stretch}",
                "--benchmark_format=json",
            ]
        )
        results = json.loads(output)["benchmarks"] if output else []
        if len(results) != 1 or results[0].get("error_occurred"):
            raise RunError(f"{self.name} gave {results}")
        result = results[0]
        microseconds = result["real_time"] * {"ns": 1e-3, "us": 1, "ms": 1e3}[result["time_unit"]]
        return {**result, "us": microseconds}


@dataclasses.dataclass(frozen=True)
class PythonPeer:
    """Gives a number for each of its cases, under the case's name."""

    peer: str
    cases: tuple[str, ...]
    tuned_malloc: bool = False

    def command(self, setting: Setting) -> list[Any]:
        return [setting.python(self.peer), PEER_SOURCES / f"{self.peer}_peer.py", *self.cases]

    def run(self, setting: Setting) -> Numbers:
        return printed_numbers(setting.run(self.command(setting), self.tuned_malloc))


@dataclasses.dataclass(frozen=True)
class Libtorch:
    """Gives "value"."""

    workload: str
    workers: int
    tuned_malloc: bool = False
    peer = "torch"

    def command(self, setting: Setting) -> list[Any]:
        program, source = setting.work / "libtorch_peer", PEER_SOURCES / "libtorch_peer.cc"
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            home = setting.peers / self.peer
            includes = [f"-isystem{home}/include", f"-isystem{home}/include/torch/csrc/api/include"]
            links = ["-pthread", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-ltorch_cpu", "-lc10"]
            setting.run(["g++", "-std=c++20", "-O2", source, "-o", program, *includes, *links])
        return [program, self.workload, self.workers]

    def run(self, setting: Setting) -> Numbers:
        return printed_numbers(setting.run(self.command(setting), self.tuned_malloc))


@dataclasses.dataclass(frozen=True)
class AllreducePeer:
    """Horovod, or else torch.distributed. It gives microseconds for each case."""

    peer: str

    def run(self, setting: Setting) -> Numbers:
        script = [setting.python(self.peer), PEER_SOURCES / "allreduce_peer.py"]
        if self.peer != "horovod":
            return printed_numbers(setting.run([*script, "gloo"]))
        launcher = [setting.peers / self.peer / "bin" / "mpiexec", "-n", 2]
        launcher += ["-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
        return printed_numbers(setting.run([*launcher, *script, "horovod"]))


@dataclasses.dataclass(frozen=True)
class Start:
    """From launching a program to its first batch: "ms", and "MiB" in its largest process.

    The program prints the time of the monotonic clock. Without one, it is ours.
    """

    program: PythonPeer | Libtorch | None = None

    @property
    def peer(self) -> str | None:
        return self.program.peer if self.program else None

    def run(self, setting: Setting) -> Numbers:
        ours = [BENCHMARKS / "data_workers" / "first_batch"]
        command = self.program.command(setting) if self.program else ours
        launched = time.monotonic()
        numbers = printed_numbers(setting.run(with_peak_memory(command)))
        memory = numbers.pop("KiB") / 1024
        (first_batch,) = numbers.values()
        return {"ms": (first_batch - launched) * 1e3, "MiB": memory}


@dataclasses.dataclass(frozen=True)
class Profile:
    """`stoker profile` on the data of make_storage_data.py, on disk or in the bucket."""

    path: str
    flags: str
    stretch: int = 0  # With 0 it reads one epoch, and otherwise for so many timed runs' length.
    delayed: bool = False  # Through the relay.
    peer = "loaders"  # It makes the data.

    def run(self, setting: Setting) -> Numbers:
        assert setting.servers
        path = self.path if "://" in self.path else setting.work / "data" / "storage" / self.path
        command: list[Any] = [BUILD / "stoker", "profile", path, "--json", *self.flags.split()]
        if self.stretch:
            command += ["--epochs", 10**6, "--seconds", math.ceil(setting.seconds * self.stretch)]
        else:
            command += ["--seconds", 600]
        before = setting.servers.cpu_seconds()
        output = setting.run(with_peak_memory(command), delayed=self.delayed)
        return profile_figures(printed_numbers(output), setting.servers.cpu_seconds() - before)


def profile_figures(profile: Numbers, servers_cpu_s: float) -> Numbers:
    """The servers share the cores, so one rate leaves out the time that they took of them."""
    own_seconds = profile["elapsed_s"] - servers_cpu_s / profile["cores"]
    return {
        "samples/s": profile["samples"] / profile["elapsed_s"],
        "samples/s, servers aside": profile["samples"] / own_seconds if own_seconds > 0 else 0,
        "ms to open": profile["open_s"] * 1e3,
        "ms to the first batch": (profile["open_s"] + profile["first_batch_s"]) * 1e3,
        "MiB": profile["KiB"] / 1024,
    }
