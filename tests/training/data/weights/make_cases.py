#!/usr/bin/env python3
"""Exports modules with all kinds of weights, and trains them in PyTorch as job.toml says.

NAME.onnx is the export, and NAME.safetensors the module's state_dict after the training. If the
command of release 1.0.0 is given, it also writes that release's checkpoints, in 1.0.0/.
"""

import copy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors.torch import save_file
from torch import nn

HERE = Path(__file__).parent
ANY_BATCH = ({0: "batch"},)
RECOMMENDED = {"dynamo": True, "optimize": False, "dynamic_shapes": ANY_BATCH}
OPTIMIZED = {"dynamo": True, "dynamic_shapes": ANY_BATCH}
OLDER_FOLDED = {"dynamo": False, "dynamic_axes": {"ids": {0: "batch"}}}
OLDER = {**OLDER_FOLDED, "training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}


class Mixed(nn.Module):  # type: ignore[misc]
    def __init__(self, padding: int | None = 1, detach: bool = False, least: float = -4) -> None:
        super().__init__()
        self.detach = detach
        self.embed = nn.Embedding(6, 4, padding_idx=padding)
        self.register_buffer("std", torch.tensor([0.5, 0.75, 1.5, 2.5]))
        self.register_buffer("floor", torch.tensor([least, -3.0, -3.0, -3.0]))
        self.register_buffer("order", torch.tensor([2, 0, 1, 3]))
        self.register_buffer("unsaved", torch.full((4,), 0.25), persistent=False)
        self.scale = nn.Parameter(torch.tensor(2.0))
        self.first, self.tied = nn.Linear(4, 4), nn.Linear(4, 4)
        self.tied.weight = self.first.weight
        self.copied = copy.deepcopy(self.first)
        self.norm1, self.norm2 = nn.LayerNorm(4), nn.LayerNorm(4)
        self.batch_norm = nn.BatchNorm1d(4, momentum=0.3)
        self.head = nn.Linear(4, 6)
        self.head.weight = self.embed.weight
        nn.init.zeros_(self.head.bias)

    def forward(self, ids: Any) -> Any:
        x = torch.maximum(self.embed(ids) / self.std + self.unsaved, self.floor)
        x = self.copied(self.norm2(self.tied(self.norm1(self.first(x[..., self.order])))))
        x = self.batch_norm(x.tanh().mean(1) * 2.0)
        return self.head(x + x.detach() if self.detach else x) * self.scale


class Folded(nn.Module):  # type: ignore[misc]
    """What the exporters fold: a parameter's exponential, and a tie through a transposition."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(6, 4)
        self.log_scale = nn.Parameter(torch.tensor(0.5))
        self.groups1, self.groups2 = nn.GroupNorm(2, 4), nn.GroupNorm(2, 4)

    def forward(self, ids: Any) -> Any:
        x = self.groups2(self.groups1(self.embed(ids).transpose(1, 2)).tanh()).transpose(1, 2)
        return (x @ self.embed.weight.T).mean(1) * self.log_scale.exp()


class Normalized(nn.Module):  # type: ignore[misc]
    """The optimizer folds its batch normalisation, even in training mode."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(6, 4)
        self.conv, self.norm = nn.Conv1d(3, 6, 1), nn.BatchNorm1d(6)

    def forward(self, ids: Any) -> Any:
        return self.norm(self.conv(self.embed(ids))).mean(2)


class Twice(nn.Module):  # type: ignore[misc]
    """It calls one batch normalisation twice, as a Siamese net does."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(6, 6)
        self.batch_norm = nn.BatchNorm1d(6)

    def forward(self, ids: Any) -> Any:
        x = self.embed(ids)
        return self.batch_norm(x.mean(1)) + self.batch_norm(x.tanh().sum(1))


def export(name: str, module: Any, ids: Any, options: dict[str, Any]) -> None:
    path = HERE / f"{name}.onnx"
    names = {"input_names": ["ids"], "output_names": ["scores"]}
    # The older exporter runs the module, which updates its statistics.
    torch.onnx.export(module, (ids,), path, external_data=False, **names, **options)
    proto = onnx.load(path)
    for node in proto.graph.node:
        # The other notes are long, and hold the paths of Python's files.
        kept = [note for note in node.metadata_props if note.key.endswith(("fx_node", "scopes"))]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    onnx.save(proto, path)


def train(name: str, module: Any, data: dict[str, Any]) -> None:
    optimizer = torch.optim.SGD(module.parameters(), lr=0.02, momentum=0.9, weight_decay=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(data["ids"]), data["label"]).backward()
        optimizer.step()
    state = {key: value.clone() for key, value in module.state_dict().items()}
    state.pop("batch_norm.num_batches_tracked", None)
    save_file(state, HERE / f"{name}.safetensors")


def train_with_release(stoker: str, model: str) -> None:
    folder = HERE / "1.0.0" / model
    shutil.rmtree(folder, ignore_errors=True)
    settings = [f"model={HERE / model}.onnx", f"checkpoint_dir={folder}", "checkpoint_every=2"]
    words = [word for setting in settings for word in ("--set", setting)]
    subprocess.run([stoker, "train", HERE / "job.toml", *words], check=True)
    for path in folder.glob(".*"):
        path.unlink()


def main() -> None:
    torch.manual_seed(0)
    data = {"ids": torch.randint(6, (8, 3)), "label": torch.randint(6, (8,))}
    save_file(data, HERE / "data.safetensors")
    recommended = Mixed(detach=True, least=-torch.inf)
    frozen = copy.deepcopy(recommended)
    for name, module, options in [
        ("recommended", recommended, RECOMMENDED),
        ("optimized", Mixed(detach=True).eval(), OPTIMIZED),
        ("older", Mixed(padding=None), OLDER),
    ]:
        export(name, module, data["ids"], options)
        train(name, module, data)
    export("older_padded", Mixed(), data["ids"], OLDER)
    export("older_folded", Mixed(padding=None).eval(), data["ids"], OLDER_FOLDED)
    export("optimized_folded", Folded().eval(), data["ids"], OPTIMIZED)
    export("optimized_norm", Normalized(), data["ids"], OPTIMIZED)
    for name, options in [("recommended", RECOMMENDED), ("optimized", OPTIMIZED), ("older", OLDER)]:
        twice = Twice()
        export(f"{name}_twice", twice, data["ids"], options)
        train(f"{name}_twice", twice, data)
    for layer in (frozen.embed, frozen.norm1, frozen.batch_norm):
        layer.requires_grad_(False).eval()
    frozen.norm1.bias.requires_grad_(True)
    train("frozen", frozen, data)
    for stoker in sys.argv[1:]:
        train_with_release(stoker, "optimized")
        train_with_release(stoker, "older")


if __name__ == "__main__":
    main()
