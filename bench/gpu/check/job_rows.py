"""The rows that run `stoker train --device cuda` on Fashion-MNIST, on one process and on two."""

import contextlib
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from machine import PACK, Machine, Process, Result, Rows, Words, require

DATA = PACK / "data"
BATCH_SIZE = 128
ENDLESS = "epochs=1000000"
# 8,000 of the test images train the net, and the others evaluate it.
DATA_SETTINGS = [
    f"train.path={DATA / 't10k-images-idx3-ubyte.gz'}",
    f"train.zip.path={DATA / 't10k-labels-idx1-ubyte.gz'}",
    "evaluation={split=0.2}",
]


def train_command(machine: Machine, net: str, device: str, *settings: str) -> Words:
    options = [f"--set={setting}" for setting in (*DATA_SETTINGS, *settings)]
    job = DATA / f"{net}.toml"
    return machine.program("stoker", "train", job, "--json", f"--device={device}", *options)


def train(machine: Machine, net: str, device: str, *settings: str) -> Any:
    return machine.run(train_command(machine, net, device, *settings), 90).numbers()


def compare_results(ours: Any, other: Any, other_name: str) -> Result:
    """Two runs that round differently drift apart, by much less than these bounds."""
    text = (
        f"accuracy {ours['eval_accuracy']:.4f} and loss {ours['eval_loss']:.4f}; {other_name}: "
        f"{other['eval_accuracy']:.4f} and {other['eval_loss']:.4f}"
    )
    require(ours["samples"] == other["samples"], f"The numbers of samples differ; {text}")
    require(ours["eval_accuracy"] > 0.75, f"The net has learnt too little: {text}")
    require(abs(ours["eval_accuracy"] - other["eval_accuracy"]) < 0.015, text)
    require(abs(ours["eval_loss"] / other["eval_loss"] - 1) < 0.05, text)
    return Result(text)


def train_as_the_cpu_does(net: str, machine: Machine) -> Result:
    return compare_results(train(machine, net, "cuda"), train(machine, net, "cpu"), "the CPU")


def saved_steps(folder: Path) -> list[int]:
    return [int(path.stem.removeprefix("step-")) for path in folder.glob("step-*.safetensors")]


def kill_and_resume(machine: Machine) -> Result:
    # The first run cannot end by itself, and the others stop a fixed way beyond its checkpoint.
    every, beyond = (3, 4) if machine.simulated else (50, 100)
    folder = machine.new_folder()
    saving = [ENDLESS, f"checkpoint_dir={folder}", f"checkpoint_every={every}"]
    with machine.start(train_command(machine, "cnn", "cuda", *saving)) as killed:
        killed.run_until(lambda: len(saved_steps(folder)) >= 2, machine.patience(60))
        killed.kill()
    saved = max(saved_steps(folder))
    end = f"max_steps={saved + beyond}"
    command = [*train_command(machine, "cnn", "cuda", *saving, end), "--resume"]
    resumed = machine.run(command, 90).numbers()
    whole = train(machine, "cnn", "cuda", ENDLESS, end)
    trained = resumed["samples_per_s"] * resumed["training_s"]
    require(0 < trained < (beyond + 1) * BATCH_SIZE, "The second run did not resume.")
    digests = resumed["weights_digest"], whole["weights_digest"]
    require(digests[0] == digests[1], f"The resumed run has {digests[0]}, not {digests[1]}.")
    return Result(f"killed after step {saved}; both runs have {digests[0]} at {whole['steps']}")


@contextlib.contextmanager
def two_ranks(machine: Machine, words: Words) -> Iterator[list[Process]]:
    """They share the first GPU. NCCL takes them for two hosts, which talk over loopback."""
    common = {
        "STOKER_WORLD_SIZE": "2",
        "STOKER_RENDEZVOUS": f"file:{machine.new_folder()}",
        "STOKER_SIM_DEVICES": "1",
        "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
        "NCCL_NET": "Socket",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_DEBUG": os.environ.get("NCCL_DEBUG", "WARN"),
    }
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                machine.start(words, {**common, "STOKER_RANK": rank, "NCCL_HOSTID": f"host{rank}"})
            )
            for rank in "01"
        ]


def run_on_two_ranks(machine: Machine, words: Words) -> Any:
    with two_ranks(machine, words) as ranks:
        numbers = ranks[0].wait(machine.patience(60)).numbers()
        ranks[1].wait(machine.patience(30)).checked()
        return numbers


def describe_allreduce(numbers: Any) -> Result:
    ranks, size, seconds = numbers["ranks"], numbers["bytes"], numbers["seconds"]
    text = f"the sum is right; {size / 2**20:g} MiB take {1e3 * seconds:.3f} ms"
    if ranks == 1:
        return Result(f"{text} on one rank, which sends nothing")
    bus_rate = 2 * (ranks - 1) / ranks * size / seconds
    return Result(f"{text} on {ranks} ranks, {bus_rate / 1e9:.2f} GB/s on the bus")


def allreduce_on_all_gpus(machine: Machine) -> Result:
    return describe_allreduce(machine.run(machine.gpu_check("allreduce"), 60).numbers())


def allreduce_on_two_ranks(machine: Machine) -> Result:
    numbers = run_on_two_ranks(machine, machine.gpu_check("allreduce"))
    require(numbers["ranks"] == 2, "The processes did not meet.")
    return describe_allreduce(numbers)


def train_on_two_ranks(machine: Machine) -> Result:
    two = run_on_two_ranks(machine, train_command(machine, "mlp", "cuda"))
    require(two["ranks"] == 2, "The processes did not meet.")
    return compare_results(two, train(machine, "mlp", "cuda"), "one rank")


def kill_a_peer(machine: Machine) -> Result:
    folder = machine.new_folder()
    saving = [ENDLESS, f"checkpoint_dir={folder}", "checkpoint_every=20"]
    with two_ranks(machine, train_command(machine, "mlp", "cuda", *saving)) as ranks:
        ranks[0].run_until(lambda: saved_steps(folder), machine.patience(60))
        ranks[1].kill()
        start = time.monotonic()
        survivor = ranks[0].wait(machine.patience(60))
        seconds = time.monotonic() - start
    require(survivor.status == 1, f"Rank 0 should end with status 1: {survivor.explain()}")
    return Result(f"rank 0 ended after {seconds:.1f} s with\n{survivor.err.splitlines()[-1]}")


TRAINING_ROWS: Rows = {
    "train.mlp": partial(train_as_the_cpu_does, "mlp"),
    "train.cnn": partial(train_as_the_cpu_does, "cnn"),
    "train.resume": kill_and_resume,
}
NCCL_ROWS: Rows = {
    "nccl.gpus": allreduce_on_all_gpus,
    "nccl.allreduce": allreduce_on_two_ranks,
    "nccl.train": train_on_two_ranks,
    "nccl.killed": kill_a_peer,
}
