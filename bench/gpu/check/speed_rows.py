"""The rows that measure, and those that set Stoker beside PyTorch."""

import functools
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

from job_rows import DATA, DATA_SETTINGS, ENDLESS
from machine import PACK, Failure, Machine, Result, Rows, Skip, require

EXAMPLES, EXPORTED = ("mlp", "cnn"), ("resnet50", "bert")
# A gradient may be this many times as far from float64's as PyTorch's float32 one is.
ERROR_FACTOR = 4
# One Relu that rounding switches off can move a gradient by the first of these.
LEAST_ERROR_BOUND, MOST_ERROR_BOUND = 1e-3, 0.1


def goal(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def cores() -> int:
    return min(len(os.sched_getaffinity(0)), 32)


def ask_pytorch(machine: Machine, *arguments: str | int | Path, seconds: float = 150) -> Any:
    size = "small" if machine.simulated else "full"
    command = [sys.executable, "-B", PACK / "gpu_peer.py", size, *arguments]
    outcome = machine.run(command, seconds, packed=False)
    if outcome.status == 77:
        raise Skip(outcome.out.strip())
    return outcome.numbers()


def copy_bandwidth(machine: Machine) -> Result:
    numbers = machine.run(machine.gpu_check("copies"), 60).numbers()
    fed, plain = numbers["fed_bytes_per_s"] / 1e9, numbers["plain_bytes_per_s"] / 1e9
    text = f"{fed:.1f} GB/s, {fed / plain:.1%} of a plain pinned copy's {plain:.1f} (goal: 95%)"
    return Result(text, goal(fed >= 0.95 * plain))


@functools.cache
def jpeg_files(machine: Machine) -> Path:
    # No measurement should meet the end of an epoch.
    folder, count = machine.new_folder(), 256 if machine.simulated else 256 * 512
    machine.run(machine.gpu_check("write-jpegs", folder, count), 60).checked()
    return folder


@functools.cache
def loader_rate(machine: Machine, threads: int) -> float:
    command = machine.gpu_check("loader", jpeg_files(machine), threads)
    return float(machine.run(command, 60).numbers()["images_per_s"])


def loader_scaling(machine: Machine) -> Result:
    counts = sorted({1, min(4, cores()), cores()})
    rates = (f"{loader_rate(machine, threads):,.0f} on {threads}" for threads in counts)
    return Result(f"images/s, by threads: {'; '.join(rates)}")


def beside(ours: float, theirs: float, peer: str) -> str:
    return f"{ours:,.0f}/s, {ours / theirs:.2f} times {peer} ({theirs:,.0f}/s)"


def loader_beside_pytorch(machine: Machine) -> Result:
    theirs = ask_pytorch(machine, "loader", jpeg_files(machine), cores())["images_per_s"]
    return Result(beside(loader_rate(machine, cores()), theirs, f"{cores()} DataLoader workers"))


def waiting_for_data(machine: Machine) -> Result:
    numbers = machine.run(machine.gpu_check("waiting", jpeg_files(machine)), 90).numbers()
    text = f"{numbers['share']:.2%} of the time, at {numbers['images_per_s']:,.0f} images/s"
    return Result(f"{text} (goal: under 1%)", goal(numbers["share"] < 0.01))


@functools.cache
def try_to_export(machine: Machine, model: str) -> Path | Failure:
    """Three rows need the export, and a failure should cost its time only once."""
    folder = machine.new_folder()
    try:
        ask_pytorch(machine, "export", model, folder)
    except Failure as failure:
        return failure
    return folder


def exported(machine: Machine, model: str) -> Path:
    """A folder with the model in ONNX, its data, and the jobs `step.toml` and `speed.toml`."""
    folder = try_to_export(machine, model)
    if isinstance(folder, Failure):
        raise folder
    return folder


def compare_one_step(model: str, machine: Machine) -> Result:
    folder = exported(machine, model)
    step = machine.gpu_check("job", folder / "step.toml")
    loss = machine.run(step, 90).numbers()["first_loss"]
    found = ask_pytorch(machine, "gradients", model, folder)
    bound = min(max(ERROR_FACTOR * found["float32_error"], LEAST_ERROR_BOUND), MOST_ERROR_BOUND)
    text = (
        f"loss {loss:.6f}, and {found['loss']:.6f} in PyTorch's float64\n"
        f"the worst of {found['tensors']} gradients, {found['worst']}, is off by "
        f"{found['error']:.1e}; PyTorch's float32 by {found['float32_error']:.1e}"
    )
    require(abs(loss / found["loss"] - 1) < 1e-4 and found["error"] <= bound, text)
    return Result(text)


@functools.cache
def training_rate(machine: Machine, model: str, tf32: bool) -> float:
    job: list[str | Path] = [DATA / f"{model}.toml", *DATA_SETTINGS]
    if model in EXPORTED:
        job = [exported(machine, model) / "speed.toml"]
    command = machine.gpu_check("job", *job, ENDLESS, f"gpu.tf32={str(tf32).lower()}")
    numbers = machine.run(command, 90).numbers()
    require(numbers["samples_per_s"] > 0, "The job ended before it was timed.")
    require(numbers["pageable_bytes"] == 0, "Some batches were not in pinned memory.")
    return float(numbers["samples_per_s"])


def speed_beside_eager(model: str, machine: Machine) -> Result:
    exact, rounded = (training_rate(machine, model, tf32) for tf32 in (False, True))
    alone = f"float32: {exact:,.0f}/s; TF32: {rounded:,.0f}/s"
    try:
        theirs = ask_pytorch(machine, "train", model, "float32", "bfloat16")
    except Skip as reason:
        return Result(f"{alone}\n{reason}")
    except Failure as failure:
        raise Failure(f"{alone}\nPyTorch's side failed: {failure}") from None
    return Result(
        f"float32: {beside(exact, theirs['float32'], 'PyTorch')}\n"
        f"TF32: {beside(rounded, theirs['bfloat16'], 'PyTorch in bfloat16')}"
    )


def speed_beside_compiled(model: str, machine: Machine) -> Result:
    ours = training_rate(machine, model, True)
    theirs = ask_pytorch(machine, "train", model, "compiled", seconds=300)["compiled"]
    return Result(f"TF32: {beside(ours, theirs, 'PyTorch compiled, in bfloat16')}")


GRADIENT_ROWS: Rows = {f"gradients.{name}": partial(compare_one_step, name) for name in EXPORTED}
SPEED_ROWS: Rows = {
    "feed.copies": copy_bandwidth,
    "feed.threads": loader_scaling,
    "feed.dataloader": loader_beside_pytorch,
    "feed.waiting": waiting_for_data,
    **{f"speed.{name}": partial(speed_beside_eager, name) for name in EXAMPLES + EXPORTED},
}
COMPILED_ROWS: Rows = {
    f"compiled.{name}": partial(speed_beside_compiled, name) for name in EXAMPLES + EXPORTED
}
