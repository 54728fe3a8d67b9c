"""Runs Stoker and the installed peers in turn, and prints medians, ranges and ratios."""

import argparse
import contextlib
import dataclasses
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import report
import servers
from programs import (
    BUILD,
    PEER_PACKAGES,
    PEER_SOURCES,
    PEER_WHEELS,
    ROOT,
    Numbers,
    Profile,
    Program,
    RunError,
    Setting,
)
from workloads import WORKLOADS, Workload

PAGE = ROOT / "docs" / "performance.md"
BEGIN, END = "<!-- scripts/compare --publish writes from here -->\n", "<!-- to here -->\n"
VERSIONED = {
    "torch": ["pytorch", "torchvision"],
    "tf": ["tensorflow"],
    "dali": ["nvidia-dali-python"],
    "horovod": ["horovod"],
}
VERSIONED_WHEELS = ["pyarrow", "datasets", "litdata", "webdataset"]


def parse_arguments() -> argparse.Namespace:
    groups = list(dict.fromkeys(workload.group for workload in WORKLOADS))
    parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    option = parser.add_argument
    option("groups", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(groups)}; default: all")
    option("--rounds", type=int, default=5, help="runs of each program; default: 5")
    option("--seconds", type=float, default=1, help="the length of a timed run; default: 1")
    option(
        "--peers",
        type=Path,
        default=Path.home() / "peers",
        help=f"the folder of the environments {', '.join(PEER_PACKAGES)}; default: ~/peers",
    )
    option("--publish", action="store_true", help="rewrite the table and the chart in docs/")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups):
        parser.error(f"there is no workload {min(unknown)}; there are {', '.join(groups)}")
    if arguments.rounds < 1 or not arguments.seconds > 0:
        parser.error("--rounds and --seconds must be positive")
    if arguments.publish and (arguments.groups or arguments.rounds < 5):
        parser.error("--publish needs all workloads, and at least five rounds")
    return arguments


def prepare(peers: Path, seconds: float) -> Setting:
    """Says how to get the missing peers, and makes the data if any is there."""
    work = ROOT / "build" / "compare"
    work.mkdir(parents=True, exist_ok=True)
    bare = Setting(peers, work, seconds, has_data=False)
    for peer, packages in PEER_PACKAGES.items():
        if not bare.has(peer):
            command = f"micromamba create -y -p {peers / peer} -c conda-forge {packages}"
            if peer in PEER_WHEELS:
                command += f" && {bare.python(peer)} -m pip install {PEER_WHEELS[peer]}"
            print(f"Leaving out {peer}. To install it: {command}", file=sys.stderr)
    if not any(map(bare.has, PEER_PACKAGES)):
        return bare
    if not (work / "data").exists():
        maker = next(filter(bare.has, ["torch", "loaders"]), None)
        if maker is None:
            raise RunError("the peers' data is made with Pillow, so install torch first")
        bare.run([bare.python(maker), PEER_SOURCES / "make_data.py", work / "partial"])
        (work / "partial").rename(work / "data")
    return Setting(peers, work, seconds, has_data=True)


@contextlib.contextmanager
def with_storage(setting: Setting, workloads: list[Workload]) -> Iterator[Setting]:
    """Starts the servers and makes their data, if a workload needs that."""
    if not any(isinstance(one.ours.program, Profile) for one in workloads):
        yield setting
        return
    relay = BUILD / "tests" / "readers" / "servers" / "stoker_relay"
    with servers.serve(setting.work / "minio", relay) as running:
        setting = dataclasses.replace(setting, servers=running)
        data, partial = setting.work / "data" / "storage", setting.work / "partial"
        if not data.exists():
            setting.run([setting.python("loaders"), PEER_SOURCES / "make_storage_data.py", partial])
            partial.rename(data)
        yield setting


def measure(workloads: list[Workload], setting: Setting, rounds: int) -> report.Runs:
    """Each round runs every program once, so that a slow minute hits all of them."""
    runs: report.Runs = {}
    readings = dict.fromkeys(
        reading
        for workload in workloads
        for reading in [workload.ours, *(r for rival in workload.rivals for r in rival.settings)]
        if setting.has(reading.program.peer)
    )
    for index in range(rounds):
        print(f"Round {index + 1} of {rounds}", file=sys.stderr)
        results: dict[Program, Numbers] = {}
        for reading in readings:
            if reading.program not in results:
                results[reading.program] = reading.program.run(setting)
            if reading.key not in results[reading.program]:
                raise RunError(f"{reading.program} did not print {reading.key}")
            value = results[reading.program][reading.key]
            runs.setdefault(reading, []).append(value)
            print(f"  {reading.program} {reading.key}: {report.rounded(value)}", file=sys.stderr)
    return runs


def describe(setting: Setting, rounds: int) -> str:
    processor = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"^model name\s*: (.*)", processor, re.MULTILINE) or [os.uname().machine]
    vectors = next((name for name in ("avx512f", "avx2") if f" {name}" in processor), "no avx2")
    compiler = subprocess.check_output(["c++", "--version"], text=True).splitlines()[0]
    versions = [
        f"{package} {json.loads(record.read_text())['version']}"
        for peer, packages in VERSIONED.items()
        for package in packages
        for record in (setting.peers / peer / "conda-meta").glob(f"{package}-[0-9]*.json")
    ]
    versions += [
        record.stem.replace("-", " ")
        for wheel in VERSIONED_WHEELS
        for record in setting.peers.glob(
            f"loaders/lib/python3.11/site-packages/{wheel}-*.dist-info"
        )
    ]
    return (
        f"- Machine: {len(os.sched_getaffinity(0))} cores of {names[0]}, {vectors}\n"
        f"- Compiler: {compiler}, `release` preset\n"
        f"- Peers: {', '.join(versions) or 'none'}\n"
        f"- Each figure is the median of {rounds} runs, with the range in brackets\n"
    )


def publish(text: str, chart: str) -> None:
    before, begin, rest = PAGE.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise RunError(f"{PAGE} lacks the lines {BEGIN!r} and {END!r}")
    PAGE.write_text(f"{before}{begin}\n{text}\n{end}{after}")
    PAGE.with_suffix(".svg").write_text(chart)


def main() -> int:
    arguments = parse_arguments()
    # Every program is set for two cores, or else would take all that it finds.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    chosen = [one for one in WORKLOADS if one.group in (arguments.groups or [one.group])]
    try:
        setting = prepare(arguments.peers.resolve(), arguments.seconds)
        if arguments.publish and not all(map(setting.has, PEER_PACKAGES)):
            raise RunError("--publish needs all the peers")
        chosen = [one for one in chosen if setting.has(one.ours.program.peer)]
        with with_storage(setting, chosen) as served:
            runs = measure(chosen, served, arguments.rounds)
        text = f"{describe(setting, arguments.rounds)}\n{report.table(chosen, runs)}"
        chart = report.chart(chosen, runs)
        print(text, end="")
        (setting.work / "chart.svg").write_text(chart)
        if arguments.publish:
            publish(text, chart)
    except (RunError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
