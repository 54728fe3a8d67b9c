#!/usr/bin/env python3
"""Exports the models beside this file whose graphs and labels the Trainer must tell apart."""

from pathlib import Path
from typing import Any

import onnx
import torch
from torch import nn


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.conv = nn.Conv2d(3, 2, 2)
        self.head = nn.Linear(2, 3)

    def forward(self, image: Any) -> Any:
        x = nn.functional.max_pool2d(self.conv(image * self.scale).relu(), 2)
        return self.head(x.view(x.size(0), -1))


class Tagger(nn.Module):  # type: ignore[misc]
    """Gives each position's own id the score 2, and the three other classes 0."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding.from_pretrained(2 * torch.eye(4), freeze=False)

    def forward(self, ids: Any) -> Any:
        return self.table(ids).transpose(1, 2)


def export(name: str, model: Any, example: Any, **options: Any) -> None:
    path = Path(__file__).with_name(name + ".onnx")
    torch.onnx.export(model.eval(), (example,), path, **options)
    proto = onnx.load(path)
    for node in proto.graph.node:
        del node.metadata_props[:]  # It holds the paths of Python's files.
    onnx.save(proto, path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


def main() -> None:
    torch.manual_seed(0)
    images = torch.zeros(2, 3, 4, 4)
    older = {"dynamo": False, "input_names": ["image"], "dynamic_axes": {"image": {0: "n"}}}
    export("graph_older", Classifier(2), images, **older)
    export("graph_other_scale", Classifier(3), images, **older)
    any_batch = ({0: "batch"},)
    export("graph_newer", Classifier(2), images, input_names=["image"], dynamic_shapes=any_batch)
    ids = torch.zeros(2, 3, dtype=torch.int64)
    axes = {"ids": {0: "batch", 1: "length"}}
    export("tagger", Tagger(), ids, dynamo=False, input_names=["ids"], dynamic_axes=axes)


if __name__ == "__main__":
    main()
