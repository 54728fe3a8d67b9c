"""Checks that the links, flags and names on a page exist."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from doc_pages import ROOT, Page, read_page

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# With an underscore or an inner capital, unlike a word of English.
NAME = re.compile(r"\b(?=\w*[A-Za-z0-9]_[A-Za-z]|\w*[a-z][A-Z]|[A-Z][a-z])[A-Za-z]\w+")
DEFINITION = re.compile(r"^(?:class|struct|enum class) (?:\[\[\w+\]\] )?(\w+)[^;{]*\{", re.M)


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True, errors="replace")


def text_of(*paths: str) -> str:
    """The files that git does not ignore, but for the manual and its checks."""
    others = (":!*.md", ":!docs", ":!.ci/docs")
    return output_of("git", "grep", "--untracked", "-Ih", "", "--", *paths, *others)


def own_code(page: Page) -> Iterator[tuple[str, str]]:
    """The place and the text of what is in backticks, unless it is another project's."""
    is_foreign = False
    for line in re.finditer(r".*\n", page.prose):
        text = line[0]
        is_foreign = text.startswith(("| Caffe2 |", "| Horovod |")) or (
            is_foreign and text.startswith("|")
        )
        for code in re.findall(r"`([^`]+)`", text.split("|", 2)[2] if is_foreign else text):
            yield page.place_of(line.start()), code


class References:
    def __init__(self, stoker: Path) -> None:
        listing = output_of(stoker, "--help")
        self.flags = {
            command: set(FLAG.findall(output_of(stoker, command, "--help")))
            for command in re.findall(r"^  ([a-z]+) ", listing.split("Subcommands:")[1], re.M)
        }
        self.command_flags = set(FLAG.findall(listing)).union(*self.flags.values())
        self.script_flags = set(
            FLAG.findall(text_of("scripts", "bench/compare", "bench/gpu/check"))
        )
        self.names = set(re.findall(r"\w+", text_of(".")))
        self.words_beside: dict[str, set[str]] = {}  # By public type: those of its header.
        for header in (stoker.parents[1] / "include/stoker").glob("*.h"):
            text = header.read_text()
            for name in DEFINITION.findall(text):
                self.words_beside.setdefault(name, set()).update(re.findall(r"\w+", text))

    def check(self, page: Page) -> Iterator[str]:
        yield from self._check_links(page)
        declared = " ".join(re.findall(r"<!-- names:(.*?)-->", page.prose)).split()
        for place, code in own_code(page):
            yield from self._check_commands(place, code)
            for flag in FLAG.findall(code) if code.startswith(("--", "scripts/")) else ():
                if flag not in self.command_flags | self.script_flags:
                    yield f"{place} nothing has the flag {flag}"
            for name in NAME.findall(code):
                if name not in self.names and name not in declared:
                    yield f"{place} the code has no {name}"
            for owner, member in re.findall(r"([A-Z]\w+)::(\w+)", code):
                if member not in self.words_beside.get(owner, ()):
                    yield f"{place} no public header has {owner}::{member}"
        for block in page.blocks:
            if block.kind == "sh":
                yield from self._check_commands(block.place, block.code)

    def undocumented(self, pages: list[Page]) -> Iterator[str]:
        text = "\n".join((ROOT / page.path).read_text() for page in pages)
        for flag in sorted(self.command_flags - set(FLAG.findall(text))):
            yield f"no page has the command's flag {flag}"

    def _check_commands(self, place: str, code: str) -> Iterator[str]:
        call = r"(?:^|[\s/])stoker ([a-z]+)(.*?)(?= -- |[#|;]|$)"
        for command, rest in re.findall(call, code.replace("\\\n", ""), re.MULTILINE):
            if command not in self.flags:
                yield f"{place} there is no stoker {command}"
                continue
            for flag in set(FLAG.findall(rest)) - self.flags[command]:
                yield f"{place} stoker {command} has no {flag}"

    def _check_links(self, page: Page) -> Iterator[str]:
        for link in re.finditer(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.prose):
            source = ROOT / page.path
            target = source.parent / link[1] if link[1] else source
            if not target.exists():
                yield f"{page.place_of(link.start())} there is no {link[1]}"
            elif link[2] and link[2] not in read_page(str(target)).anchors():
                yield f"{page.place_of(link.start())} {target.name} has no heading #{link[2]}"
