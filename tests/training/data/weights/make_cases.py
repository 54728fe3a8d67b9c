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
from torch.nn.functional import cross_entropy, nll_loss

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


class Siamese(nn.Module):  # type: ignore[misc]
    """It calls fresh normalisations twice each, of which two have no weights."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(6, 6)
        self.norms = nn.ModuleList(nn.BatchNorm1d(6, affine=i < 2) for i in range(4))

    def tower(self, x: Any) -> Any:
        for norm in self.norms:
            x = norm(x).tanh()
        return x

    def forward(self, ids: Any) -> Any:
        x = self.embed(ids)
        return self.tower(x.mean(1)) + self.tower(x.tanh().sum(1))


class Functional(nn.Module):  # type: ignore[misc]
    """One module has two pairs of statistics, and returns to the first."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.weight = nn.Embedding(6, 6), nn.Parameter(torch.ones(6))
        self.bias = nn.Parameter(torch.zeros(6))
        for pair in "ab":
            self.register_buffer(f"mean_{pair}", torch.zeros(6))
            self.register_buffer(f"var_{pair}", torch.ones(6))

    def forward(self, ids: Any) -> Any:
        x = self.embed(ids).mean(1)
        for pair in "abaa":
            statistics = getattr(self, f"mean_{pair}"), getattr(self, f"var_{pair}")
            x = nn.functional.batch_norm(x, *statistics, self.weight, self.bias, True).tanh()
        return x


class Probabilities(nn.Module):  # type: ignore[misc]
    """Its first output is a softmax that is rearranged, and the others are no longer one."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(6, 6)

    def forward(self, ids: Any) -> Any:
        x = self.embed(ids)
        chances = x.softmax(2)
        last = chances.transpose(1, 2)[:, :, -1].unsqueeze(2).flatten(1)
        return last, chances.mean(1), last.clamp(min=1e-7), x.softmax(1)[:, 0]


class Vanishing(nn.Module):  # type: ignore[misc]
    """The optimizer removes a factor of 1 and a summand of 0. Nothing calls `spare`."""

    def __init__(self, scaled: bool = True) -> None:
        super().__init__()
        self.scaled = scaled
        self.embed = nn.Embedding(6, 6)
        if scaled:
            self.scale = nn.Parameter(torch.tensor(1.0))
            self.bias = nn.Parameter(torch.tensor(0.0))
        else:
            self.spare = nn.Linear(6, 6)

    def forward(self, ids: Any) -> Any:
        x = self.embed(ids).mean(1)
        return (x * self.scale + self.bias if self.scaled else x).clone().tanh()


class Computed(nn.Module):  # type: ignore[misc]
    """The optimizer computes the weights of its layers. Only `turned` is merely rearranged."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(6, 6)
        for name in ("pruned", "adapter", "cosine", "shared", "turned"):
            setattr(self, name, nn.Parameter(torch.randn(6, 6)))
        self.register_buffer("mask", torch.ones(6, 6).tril())
        self.register_buffer("base", torch.randn(6, 6))

    def forward(self, ids: Any) -> Any:
        x = self.embed(ids).mean(1)
        for weight in (
            self.pruned * self.mask,
            self.base + self.adapter,
            nn.functional.normalize(self.cosine),
            self.shared.view(4, 9).view(6, 6),
            self.shared.T.unsqueeze(0).squeeze(0),
            self.turned.T,
        ):
            x = nn.functional.linear(x, weight).tanh()
        return x


class Attending(nn.Module):  # type: ignore[misc]
    """Its attentions split their biases, which are both zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(6, 2)
        self.first, self.second = nn.MultiheadAttention(2, 1), nn.MultiheadAttention(2, 1)
        self.head = nn.Linear(2, 6)

    def forward(self, ids: Any) -> Any:
        x = self.embed(ids.T)
        memory = x.tanh()
        for attention in (self.first, self.second):
            x = attention(x, memory, memory)[0]
        return self.head(x.mean(0))


class Splitting(Attending):
    """Each of its splits is a sequence in the file, as are those of the attentions' weights."""

    def forward(self, ids: Any) -> Any:
        x = super().forward(ids)
        top, bottom = torch.cat([x, x.tanh()]).chunk(2)
        uneven, listed = top.split(4, 1), bottom.split([1, 3, 2], 1)
        return torch.cat([uneven[1], uneven[0]], 1) * listed[0] + x.chunk(3, -1)[1].repeat(1, 3)


def export(name: str, module: Any, ids: Any, options: dict[str, Any]) -> None:
    path = HERE / f"{name}.onnx"
    options = {"input_names": ["ids"], "output_names": ["scores"], **options}
    # The older exporter runs the module, which updates its statistics.
    torch.onnx.export(module, (ids,), path, external_data=False, **options)
    proto = onnx.load(path)
    for node in proto.graph.node:
        # The other notes are long, and hold the paths of Python's files.
        kept = [note for note in node.metadata_props if note.key.endswith(("fx_node", "scopes"))]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    onnx.save(proto, path)


def train(name: str, module: Any, data: dict[str, Any], loss: Any = cross_entropy) -> None:
    optimizer = torch.optim.SGD(module.parameters(), lr=0.02, momentum=0.9, weight_decay=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        loss(module(data["ids"]), data["label"]).backward()
        optimizer.step()
    tensors = module.state_dict().items()
    state = {key: value.clone() for key, value in tensors if "num_batches_tracked" not in key}
    save_file(state, HERE / f"{name}.safetensors")


def train_with_release(stoker: str, model: str) -> None:
    folder = HERE / "1.0.0" / model
    shutil.rmtree(folder, ignore_errors=True)
    settings = [f"model={HERE / model}.onnx", f"checkpoint_dir={folder}", "checkpoint_every=2"]
    words = [word for setting in settings for word in ("--set", setting)]
    subprocess.run([stoker, "train", HERE / "job.toml", *words], check=True)
    for path in folder.glob(".*"):
        path.unlink()


def make_single_cases(data: dict[str, Any]) -> None:
    torch.manual_seed(1)
    for name, module, options in [
        ("optimized_siamese", Siamese(), OPTIMIZED),
        ("recommended_functional", Functional(), RECOMMENDED),
        ("optimized_functional", Functional(), OPTIMIZED),
        ("recommended_scalars", Vanishing(), RECOMMENDED),
        ("optimized_spare", Vanishing(scaled=False), OPTIMIZED),
    ]:
        export(name, module, data["ids"], options)
        train(name, module, data)
    scalars = Vanishing()
    export("optimized_scalars", scalars, data["ids"], OPTIMIZED)
    scalars.scale.requires_grad = scalars.bias.requires_grad = False
    train("optimized_scalars", scalars, data)
    export("optimized_computed", Computed(), data["ids"], OPTIMIZED)
    chances = Probabilities()
    names = {"output_names": ["scores", "averaged", "clamped", "across"]}
    export("probabilities", chances, data["ids"], {**RECOMMENDED, **names})
    train("probabilities", chances, data, lambda outputs, label: nll_loss(outputs[0].log(), label))
    attending = Attending()
    export("optimized_attention", attending, data["ids"], OPTIMIZED)
    train("optimized_attention", attending, data)
    splitting = Splitting()
    export("recommended_splits", splitting, data["ids"], RECOMMENDED)
    train("recommended_splits", splitting, data)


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
    make_single_cases(data)
    for stoker in sys.argv[1:]:
        train_with_release(stoker, "optimized")
        train_with_release(stoker, "older")


if __name__ == "__main__":
    main()
