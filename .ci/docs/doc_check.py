"""Checks the manual's pages, for .ci/check_docs. Usage: PREFIX SCRATCH [PAGE...]"""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from doc_blocks import Runner, is_fragment, needs_building
from doc_data import make_data
from doc_pages import ROOT, Block, FaultError, Page, read_page
from doc_references import References

PATTERNS = ("README.md", "docs/**/*.md", "examples/**/README.md")


def check_fragments(runner: Runner, blocks: list[Block]) -> list[str]:
    try:
        if blocks:
            runner.compile_fragments(blocks)
    except FaultError as fault:
        return [f"the C++ fragments: {fault}"]
    return []


def check_blocks(runner: Runner, page: Page) -> list[str]:
    folder = runner.scratch / "pages" / page.path
    shutil.copytree(runner.scratch / "data", folder)
    faults = []
    for block in page.blocks:
        try:
            runner.check(block, folder)
        except FaultError as fault:
            faults.append(f"{block.place} {fault}")
    return faults


def main(prefix: str, scratch: str, *chosen: str) -> int:
    everything = [path.relative_to(ROOT) for pattern in PATTERNS for path in ROOT.glob(pattern)]
    pages = [read_page(path) for path in chosen or sorted(map(str, everything))]
    blocks = [block for page in pages for block in page.blocks]
    checked = [block for block in blocks if "not run" not in block.markers]

    runner = Runner(Path(prefix).resolve(), Path(scratch).resolve())
    make_data(runner.scratch / "data")
    references = References(runner.prefix / "bin/stoker")
    faults = [fault for page in pages for fault in references.check(page)]
    if not chosen:
        faults += references.undocumented(pages)
    with ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0)))) as pool:
        work = [pool.submit(check_fragments, runner, list(filter(is_fragment, checked)))]
        if programs := list(filter(needs_building, checked)):
            runner.configure_programs(programs)
        work += [pool.submit(check_blocks, runner, page) for page in pages]
        faults += [fault for result in work for fault in result.result()]

    for fault in faults:
        print(fault, file=sys.stderr)
    print(
        f"{len(pages)} pages: {len(checked)} blocks were compiled or run, and "
        f"{len(blocks) - len(checked)} are marked as not run. Faults: {len(faults)}."
    )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
