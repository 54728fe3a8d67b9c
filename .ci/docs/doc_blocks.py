"""Compiles or runs the fenced blocks against an installed package."""

import ast
import json
import os
import re
import subprocess
import threading
from pathlib import Path

from doc_pages import ROOT, Block, FaultError

INCLUDE = re.compile(r"^#include .*\n", re.MULTILINE)
WARNINGS = [
    *("-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"),
    *("-Wno-unused-parameter", "-Wno-unused-variable", "-Wno-unused-but-set-variable"),
]
# They need other libraries' headers, so a fragment includes them itself.
ADAPTERS = {"cuda.h", "dlpack.h", "eigen.h"}
PROJECT = "cmake_minimum_required(VERSION 3.25)\nproject(manual LANGUAGES {})\n"


def is_program(block: Block) -> bool:
    return block.kind == "cpp" and "int main(" in block.code


def needs_building(block: Block) -> bool:
    return is_program(block) or "builds" in block.markers


def is_fragment(block: Block) -> bool:
    return block.kind == "cpp" and not is_program(block) and "file" not in block.markers


class Runner:
    """Each call raises FaultError if a block is wrong."""

    def __init__(self, prefix: Path, scratch: Path) -> None:
        self.prefix = prefix
        self.scratch = scratch
        self.building = threading.Lock()  # The programs share a build folder.
        self.environment = os.environ | {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "STOKER_PREFIX": str(prefix),
            "CMAKE_PREFIX_PATH": str(prefix),
            "CMAKE_GENERATOR": "Ninja",
        }

    def compile_fragments(self, blocks: list[Block]) -> None:
        """All in one translation unit, whose messages name each one's place."""
        headers = sorted(path.name for path in (self.prefix / "include/stoker").glob("*.h"))
        text = "".join(f"#include <stoker/{name}>\n" for name in headers if name not in ADAPTERS)
        text += "".join(line for block in blocks for line in INCLUDE.findall(block.whole()))
        text += '#include <iostream>\n#include ".ci/docs/given.inc"\n'
        for block in blocks:
            body = INCLUDE.sub("\n", block.whole())
            text += f'#line 1 "{block.place} its line"\nabsl::Status {block.name}() {{{body}'
            text += "return absl::OkStatus();\n}\n"
        (self.scratch / "fragments.cc").write_text(text)
        self._compile(self.scratch / "fragments.cc")

    def configure_programs(self, blocks: list[Block]) -> None:
        folder = self.scratch / "programs"
        folder.mkdir()
        text = PROJECT.format("CXX") + "find_package(stoker REQUIRED COMPONENTS training)\n"
        text += f"include_directories({ROOT})\n"
        text += f"add_compile_options({' '.join(WARNINGS)})\nlink_libraries(stoker::training)\n"
        for block in blocks:
            beside = sorted((ROOT / block.page).parent.glob("*.cc"))
            example = "".join(f'#include "{source}"\n' for source in beside)
            code = block.whole() if is_program(block) else example
            (folder / f"{block.name}.cc").write_text(code)
            text += f"add_executable({block.name} {block.name}.cc)\n"
        (folder / "CMakeLists.txt").write_text(text)
        self._run(folder, "cmake", ".")

    def check(self, block: Block, folder: Path) -> None:
        """`folder` is the page's own. It passes over fragments."""
        if "" in block.markers.values():
            raise FaultError("a marker is empty")
        if block.kind == "python":
            self._parse(block)
        if "not run" in block.markers:
            if block.kind == "sh":
                self._run(folder, "bash", "-n", "-c", block.code)
        elif "printed by" in block.markers:
            self._compare(block, folder)
        elif not is_fragment(block):
            printed = self._use(block, folder)
            if block.markers.get("prints", "") not in printed:
                raise FaultError(f"it did not print {block.markers['prints']}, but:\n{printed}")

    def _use(self, block: Block, folder: Path) -> str:
        """Returns what it printed."""
        suffix = "cc" if block.kind == "cpp" else block.kind
        file = folder / block.markers.get("file", f"{block.name}.{suffix}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block.whole().lstrip("\n"))
        if is_program(block):
            return self._run(folder, self._build(block))
        if "builds" in block.markers:
            self._run(folder, "install", "-D", self._build(block), block.markers["builds"])
        if block.kind in ("c", "cpp"):
            return self._compile(file)
        if block.kind == "sh":
            return self._run(folder, "bash", "-euo", "pipefail", file)
        if block.kind == "toml":
            # It leaves no checkpoint where the page's commands would find it.
            elsewhere = f"--set=checkpoint_dir={self.scratch / block.name}"
            return self._run(folder, "stoker", "train", file, "--set=max_steps=1", elsewhere)
        if block.kind == "cmake":
            return self._configure(block, folder)
        if block.kind == "json":
            self._parse(block)
            return ""
        raise FaultError(f'a block of the kind "{block.kind}" needs a marker')

    def _build(self, block: Block) -> Path:
        with self.building:
            self._run(self.scratch / "programs", "ninja", block.name)
        return self.scratch / "programs" / block.name

    def _parse(self, block: Block) -> None:
        try:
            (json.loads if block.kind == "json" else ast.parse)(block.code)
        except (SyntaxError, ValueError) as error:
            raise FaultError(error) from error

    def _compile(self, file: Path) -> str:
        compiler = ["cc", "-std=c99"] if file.suffix == ".c" else ["c++", "-std=c++20"]
        includes = [f"-I{self.prefix}/include", f"-I{ROOT}", "-isystem/usr/local/cuda/include"]
        return self._run(file.parent, *compiler, "-fsyntax-only", *WARNINGS, *includes, file)

    def _configure(self, block: Block, folder: Path) -> str:
        (folder / "main.cc").touch()
        start = PROJECT.format("C CXX") + "add_executable(my_program main.cc)\n"
        (folder / "CMakeLists.txt").write_text(start + block.whole())
        checkout = f"-DFETCHCONTENT_SOURCE_DIR_STOKER={ROOT}"
        return self._run(folder, "cmake", "-S.", f"-B{block.name}", checkout)

    def _compare(self, block: Block, folder: Path) -> None:
        # Most of these are error messages, so the command may fail.
        printed = self._run(folder, "bash", "-c", block.markers["printed by"] + "; true")
        for line in block.code.splitlines():
            if not re.search(".*".join(map(re.escape, line.split("..."))), printed):
                raise FaultError(f"the command did not print\n{line}\nbut\n{printed}")

    def _run(self, folder: Path, *command: str | Path) -> str:
        result = subprocess.run(
            ["timeout", "--kill-after=5", "300", *command],
            cwd=folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if result.returncode != 0:
            raise FaultError(f"{command[0]} exited with {result.returncode}:\n{result.stdout}")
        return result.stdout
