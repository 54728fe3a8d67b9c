"""Unpacks the programs, finds NVIDIA's libraries, and starts programs with them."""

import contextlib
import importlib.util
import json
import lzma
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

PACK = Path(__file__).resolve().parent
SYSTEM_LOADER = Path("/lib64/ld-linux-x86-64.so.2")

Words = Sequence[str | int | Path]


class Failure(Exception):
    """A row has failed."""


class Skip(Exception):
    """A row cannot run on this machine."""


@dataclass(frozen=True)
class Result:
    text: str
    verdict: str = "passed"


def require(condition: object, failure: str) -> None:
    if not condition:
        raise Failure(failure)


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if the time ran out.
    out: str
    err: str

    def explain(self) -> str:
        ending = "out of time" if self.status is None else f"exit status {self.status}"
        lines = (self.err.strip() or self.out.strip()).splitlines()[-4:]
        return "\n".join([ending, *(line[:400] for line in lines)])

    def checked(self) -> "Outcome":
        require(self.status == 0, self.explain())
        return self

    def numbers(self) -> Any:
        """The line of JSON among what a program that succeeded has printed."""
        return json.loads(re.findall(r"^\{.*\}$", self.checked().out, re.MULTILINE)[-1])


class Process:
    def __init__(self, popen: subprocess.Popen[bytes], outputs: Sequence[IO[bytes]]) -> None:
        self.popen, self.outputs = popen, outputs

    def kill(self) -> None:
        """Its children end too, since they are in its process group."""
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
            # A process that is stuck in the driver does not even end then.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(10)

    def wait(self, seconds: float) -> Outcome:
        try:
            status = self.popen.wait(seconds)
        except subprocess.TimeoutExpired:
            self.kill()
            status = None
        out, err = (Path(file.name).read_text(errors="replace") for file in self.outputs)
        return Outcome(status, out, err)

    def run_until(self, condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self.popen.poll() is not None or time.monotonic() > deadline:
                raise Failure(self.wait(0).explain())
            time.sleep(0.01)


def pip_library_folders() -> list[Path]:
    """Those of this Python's `nvidia` packages, unless they are for an older CUDA."""
    spec = importlib.util.find_spec("nvidia")
    roots = [Path(root) for root in spec.submodule_search_locations or []] if spec else []
    if not any((root / "cu13").is_dir() for root in roots):
        return []
    return [root / part / "lib" for part in ("cu13", "cudnn", "nccl") for root in roots]


def glibc_version(loader: Path) -> list[int]:
    text = subprocess.run([loader, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"version (\d+)\.(\d+)", text)
    return [int(part) for part in found.groups()] if found else []


class Machine:
    def __init__(self, work: Path, log: IO[str], seconds: float) -> None:
        self.work, self.log = work, log
        self.deadline = time.monotonic() + seconds
        self.simulated = False
        self.warnings: list[str] = []  # Stoker's, such as that of a slower algorithm.
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.unpack, PACK.glob("*/*.xz")))
        self.module = work / "bin" / "libstoker_cuda_module.so"

        # The pack has all libraries but NVIDIA's. Containers keep the driver in the last folder.
        search = [
            work / "lib",
            *pip_library_folders(),
            *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
            Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64",
            "/usr/local/nvidia/lib64",
        ]
        self.variables = {"STOKER_CUDA_MODULE": str(self.module)}
        # The packed C library serves only if the machine's is older, since the driver may need
        # a newer one. Then the path stays out of the environment, where it would break others.
        self.loader = work / "libc" / SYSTEM_LOADER.name
        self.prefix: Words = []
        if glibc_version(SYSTEM_LOADER) >= glibc_version(self.loader):
            self.loader = SYSTEM_LOADER
            self.variables["LD_LIBRARY_PATH"] = ":".join(map(str, search))
        else:
            path = ":".join(map(str, [work / "libc", *search, "/usr/lib64"]))
            self.prefix = [self.loader, "--library-path", path]

    def unpack(self, packed: Path) -> None:
        path = self.work / packed.relative_to(PACK).with_suffix("")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(lzma.decompress(packed.read_bytes()))
        path.chmod(0o755)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def patience(self, seconds: float) -> float:
        return min(10 * seconds if self.simulated else seconds, self.seconds_left())

    def program(self, name: str, *arguments: str | int | Path) -> Words:
        """The command line of a packed program."""
        return [*self.prefix, self.work / "bin" / name, *arguments]

    def gpu_check(self, *arguments: str | int | Path) -> Words:
        return self.program("gpu_check", "small" if self.simulated else "full", *arguments)

    @contextlib.contextmanager
    def start(
        self, words: Words, variables: Mapping[str, str] | None = None, packed: bool = True
    ) -> Iterator[Process]:
        """At the end the process is gone, and the log has its output."""
        command = [str(word) for word in words]
        environment = {**os.environ, **(self.variables if packed else {}), **(variables or {})}
        with (
            tempfile.NamedTemporaryFile(dir=self.work) as out,
            tempfile.NamedTemporaryFile(dir=self.work) as err,
        ):
            popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=environment,
                start_new_session=True,
            )
            process = Process(popen, [out, err])
            try:
                yield process
            finally:
                outcome = process.wait(0)
                self.log.write(f"$ {shlex.join(command)}\n{outcome.out}{outcome.err}")
                self.log.write(f"(exit status {popen.returncode})\n")
                self.log.flush()
                self.warnings += re.findall(r"^stoker: warning: .*", outcome.err, re.MULTILINE)

    def run(
        self,
        words: Words,
        seconds: float,
        variables: Mapping[str, str] | None = None,
        packed: bool = True,
    ) -> Outcome:
        with self.start(words, variables, packed) as process:
            return process.wait(self.patience(seconds))


Rows = dict[str, Callable[[Machine], Result]]
