#!/usr/bin/env python3
"""Runs clang-tidy on the given sources and headers. Called by scripts/lint.

Most of clang-tidy's time goes into other libraries' headers, so sources are
checked in the groups of a unity build. A group's findings are cached under a
hash of everything that can change them.
"""

import argparse
import dataclasses
import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = CACHE_HOME / "stoker" / "clang-tidy"
SOURCES = (".cc", ".cu", ".c")
FINDING = re.compile(r"^(?:(.+?):\d+:\d+: )?(?:error|warning): ", re.MULTILINE)


class LintError(Exception):
    """A tool failed, as opposed to finding something."""


@dataclasses.dataclass
class Unit:
    """What one run of clang-tidy reads."""

    name: str
    sources: list[Path]
    flags: list[str]
    main_file: Path

    @functools.cached_property
    def inputs(self) -> list[Path]:
        """The sources and all that they include."""
        compiler = "clang" if self.main_file.suffix == ".c" else "clang++"
        command = [compiler, *self.flags, "-w", "-M", "-MG", str(self.main_file)]
        rule = subprocess.run(command, capture_output=True, text=True, check=False)
        if rule.returncode != 0:
            raise LintError(f"cannot preprocess {self.name}:\n{rule.stderr}")
        paths = shlex.split(rule.stdout.replace("\\\n", " "))[2:]
        return [Path(path).resolve() for path in paths]


def make_unit(name: str, sources: list[Path], flags: list[str], build: Path) -> Unit:
    # The static analyzer looks into included sources only under such a name.
    suffix = ".c" if sources[0].suffix == ".c" else ".cc"
    main_file = build / f"UnifiedSource-{name.replace('/', '-')}{suffix}"
    main_file.write_text("".join(f'#include "{source}"\n' for source in sources))
    return Unit(name, sources, flags, main_file)


def built_units(build: Path) -> list[Unit]:
    """One unit for each object file of the unity build in `build`."""
    units: list[Unit] = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        if file.suffix == ".cxx":
            included = re.findall(r'#include "(.*)"', file.read_text())
            sources = [Path(source) for source in included]
        else:
            sources = [file]
        sources = [s for s in sources if s.suffix in SOURCES and build not in s.parents]
        if sources:
            words = shlex.split(entry["command"])
            name = str(sources[0].relative_to(ROOT)) + f"+{len(sources) - 1}" * (len(sources) > 1)
            # g++'s tuning is unknown to clang.
            flags = [w for w in words[1 : words.index("-o")] if not w.startswith("--param")]
            # Some sources serve several targets.
            if all(unit.sources != sources for unit in units):
                units.append(make_unit(name, sources, flags, build))
    return units


def shared_unit_name(unit: Unit) -> str:
    """Small units that can be read as one, whatever their targets, get one name."""
    first = unit.sources[0].relative_to(ROOT)
    if first.parts[0] == "gpu" and first.suffix == ".cu":
        return "gpu/kernels"
    if any(source.name.endswith("_bench.cc") for source in unit.sources):
        return "bench"
    return unit.name


def merged(units: list[Unit], build: Path) -> list[Unit]:
    groups: dict[str, list[Unit]] = {}
    for unit in units:
        groups.setdefault(shared_unit_name(unit), []).append(unit)
    return [
        make_unit(
            name,
            [source for unit in group for source in unit.sources],
            list(itertools.chain(*dict.fromkeys(tuple(unit.flags) for unit in group))),
            build,
        )
        for name, group in groups.items()
    ]


def include_flags(unit: Unit) -> list[str]:
    pairs = itertools.pairwise(unit.flags)
    system = [flag + folder for flag, folder in pairs if flag == "-isystem"]
    return system + [flag for flag in unit.flags if flag.startswith("-I")]


def units_for(files: set[Path], build: Path) -> list[Unit]:
    """Units that cover `files`, including those that no target builds."""
    built = merged(built_units(build), build)
    units = [unit for unit in built if files.intersection(unit.sources)]
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers"]
    flags += sorted({flag for unit in built for flag in include_flags(unit)})

    for suffix in (".c", ".cc", ".h"):
        covered = {path for unit in units for path in unit.inputs}
        left = sorted(file for file in files - covered if file.suffix == suffix)
        # Each such source may have its own main(); headers can share a unit.
        groups = [[file] for file in left] if suffix != ".h" else [left] * bool(left)
        own_flags = flags[1:] if suffix == ".c" else flags
        for group in groups:
            units.append(make_unit(str(group[0].relative_to(ROOT)), group, own_flags, build))
    return units


def tidy_command(unit: Unit) -> list[str]:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    command.append("--header-filter=.*")  # Other libraries' are system headers.
    if unit.sources[0].relative_to(ROOT).parts[0] in ("tests", "bench"):
        # The analyzer spends seconds on the branches of each test's assertions.
        command.append("--checks=-clang-analyzer-*")
    # A ninth of the default depth of search, which long functions use up.
    analyzer = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=25000"]
    warnings = ["-Wold-style-cast", "-Wimplicit-fallthrough", "-Wreserved-identifier"]
    warnings += ["-Wthread-safety", "-Wno-unknown-warning-option"]
    return [*command, str(unit.main_file), "--", *unit.flags, *analyzer, *warnings]


def portable(text: str) -> str:
    """`text` without the checkout's place, so that clones share the cache."""
    return text.replace(f"{ROOT}/", "").replace(str(ROOT), ".")


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else ""


def run_tidy(unit: Unit, version: str) -> str:
    """Returns what clang-tidy says about `unit`."""
    command = tidy_command(unit)
    files = [f"{path} {digest(path)}" for path in [ROOT / ".clang-tidy", *unit.inputs]]
    key = portable("\n".join([version, *command, *files]))
    cached = CACHE / hashlib.sha256(key.encode()).hexdigest()
    if cached.exists():
        return cached.read_text()

    start = time.monotonic()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0 and (result.returncode != 1 or not FINDING.search(result.stdout)):
        raise LintError(f"clang-tidy failed on {unit.name}:\n{result.stdout}{result.stderr}")
    print(f"clang-tidy {unit.name}: {time.monotonic() - start:.0f} s", flush=True)
    report = portable(result.stdout)
    partial = cached.with_suffix(f".{os.getpid()}")
    partial.write_text(report)
    partial.replace(cached)
    return report


def findings_in(report: str, files: set[Path]) -> list[str]:
    """The findings that lie in `files`, and errors wherever they lie."""
    matches = list(FINDING.finditer(report))
    starts = [match.start() for match in matches] + [len(report)]
    findings = []
    for match, end in zip(matches, starts[1:], strict=True):
        finding = report[match.start() : end]
        in_files = match[1] is None or (ROOT / match[1]).resolve() in files
        if in_files or "[clang-diagnostic-error]" in finding:
            findings.append(finding)
    return findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured unity build")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    files = {file.resolve() for file in arguments.files}
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy", "--version"], text=True)

    try:
        units = units_for(files, arguments.build.resolve())
        units.sort(key=lambda unit: -sum(s.stat().st_size for s in unit.sources))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            reports = list(pool.map(lambda unit: run_tidy(unit, version), units))
    except LintError as error:
        print(error, file=sys.stderr)
        return 1

    # A header's findings repeat in each unit that includes it.
    findings = {f.splitlines()[0]: f for report in reports for f in findings_in(report, files)}
    print("".join(findings[line] for line in sorted(findings)), end="")
    print(f"clang-tidy: {len(findings)} findings in {len(files)} files")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
