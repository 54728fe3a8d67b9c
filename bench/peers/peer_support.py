"""Timing, output and data that the Python peers share."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

DATA = Path(os.environ["STOKER_BENCH_DATA"])
SECONDS = float(os.environ.get("STOKER_BENCH_SECONDS", "1"))

BUCKET = "compare"
POOL_SAMPLES, SAMPLE_SHAPE = 512, (3, 224, 224)
COLLATED_GB = 64 * 3 * 224 * 224 * 4e-9
FASHION_SCALE, FASHION_SHIFT = 1 / (255 * 0.353), -0.286 / 0.353
IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def report(**values: float) -> None:
    print(json.dumps(values), flush=True)


def calls_per_second(step: Callable[[], object], warm: int = 2, stretch: int = 1) -> float:
    """Times `step` after at least `warm` calls, which drain what was fetched ahead."""
    for _ in range(warm):
        step()
    start = time.perf_counter()
    while time.perf_counter() - start < SECONDS / 4:
        step()
    calls, start = 0, time.perf_counter()
    # Worker processes deliver in rounds, so it ends after a whole one.
    while time.perf_counter() - start < SECONDS * stretch or calls % max(warm // 2, 1):
        step()
        calls += 1
    return calls / (time.perf_counter() - start)


def ready_batch() -> tuple[Any, Any]:
    return np.zeros((32, 16), np.float32), np.zeros(32, np.int32)


def sample_pool() -> Any:
    return np.ones((POOL_SAMPLES, *SAMPLE_SHAPE), np.float32)


def fashion() -> tuple[Any, Any]:
    images, labels = (np.fromfile(DATA / name, np.uint8) for name in ("images", "labels"))
    return images.reshape(-1, 1, 28, 28), labels.astype(np.int64)


def files(kind: str) -> list[str]:
    return sorted(map(str, (DATA / kind).glob(f"*.{kind}")))


def tsv_batch_mb() -> float:
    with open(files("tsv")[0], "rb") as shard:
        lines = shard.readlines(8 << 20)
    return sum(map(len, lines)) / len(lines) * 256e-6


def run_cases(cases: Mapping[str, Callable[..., float]]) -> None:
    """Reports `cases[NAME](ARGUMENT, ...)` for each NAME:ARGUMENT:... on the command line.

    Each runs in a fork, so that none inherits another's threads or heap.
    """
    failed = False
    for case in sys.argv[1:]:
        name, *words = case.split(":")
        arguments = [int(word) if word.lstrip("-").isdigit() else word for word in words]
        if os.fork() == 0:
            try:
                report(**{case: cases[name](*arguments)})
                os._exit(0)
            except Exception:
                traceback.print_exc()
                os._exit(1)
        failed |= os.wait()[1] != 0
    os._exit(failed)
