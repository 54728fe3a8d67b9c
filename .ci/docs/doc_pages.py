"""Splits a Markdown page into its prose and its fenced blocks, with their markers."""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MARKER = re.compile(r"<!-- (not run|file|within|builds|prints|printed by):(.*?)-->\n", re.DOTALL)
# Markers and the block below them. A fence may be indented, as in a list.
BLOCK = re.compile(
    r"^(?P<markers>(?:<!--(?:(?!-->).)*-->\n)*)"
    r"(?P<fence>[ >]*(?:```+|~~~+))(?P<kind>[^\n]*)\n(?P<code>.*?)(?:^(?P=fence)$|\Z)",
    re.DOTALL | re.MULTILINE,
)


class FaultError(Exception):
    """What is wrong with a block."""


@dataclass
class Block:
    page: str
    line: int  # Of its first marker, or else of its fence.
    kind: str
    code: str
    markers: dict[str, str]

    @property
    def place(self) -> str:
        return f"{self.page}:{self.line}:"

    @property
    def name(self) -> str:
        """An identifier that no other block has."""
        return re.sub(r"\W+", "_", f"block {self.page} {self.line}")

    def whole(self) -> str:
        """The code within its hidden lines."""
        before, _, after = (self.markers.get("within", "") + "\n").partition("\n...\n")
        return f"{before}\n{self.code}{after}"


@dataclass
class Page:
    path: str  # From the root.
    prose: str  # With empty lines in place of the blocks.
    blocks: list[Block] = field(default_factory=list)

    def place_of(self, offset: int) -> str:
        line = self.prose.count("\n", 0, offset) + 1
        return f"{self.path}:{line}:"

    def anchors(self) -> set[str]:
        """As GitHub makes them."""
        anchors: set[str] = set()
        for heading in re.findall(r"^#+ (.*)", self.prose, re.MULTILINE):
            anchor = first = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            repeats = 0
            while anchor in anchors:
                repeats += 1
                anchor = f"{first}-{repeats}"
            anchors.add(anchor)
        return anchors


def read_page(path: str) -> Page:
    text = (ROOT / path).read_text()
    page = Page(path, BLOCK.sub(lambda match: "\n" * match[0].count("\n"), text))
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        markers = {key: value.strip() for key, value in MARKER.findall(match["markers"])}
        page.blocks.append(Block(path, line, match["kind"].strip(), match["code"], markers))
    return page
