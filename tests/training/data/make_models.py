#!/usr/bin/env python3
"""Exports the small models beside this file, in the ways that users export theirs."""

from pathlib import Path
from typing import Any

import onnx
import torch
from torch import nn


def export(name: str, model: Any, shape: tuple[int, ...], **options: Any) -> None:
    path = Path(__file__).with_name(name + ".onnx")
    example = (torch.zeros(shape),)
    torch.onnx.export(model.eval(), example, path, input_names=["image"], **options)
    proto = onnx.load(path)
    for node in proto.graph.node:
        del node.metadata_props[:]  # It holds the paths of Python's files.
    onnx.save(proto, path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


def main() -> None:
    torch.manual_seed(0)
    cnn = nn.Sequential(
        nn.Conv2d(3, 2, 3),
        nn.BatchNorm2d(2),
        nn.ReLU(),
        nn.Flatten(2),
        nn.Conv1d(2, 2, 2),
        nn.Flatten(),
        nn.Linear(6, 3),
    )
    any_batch = ({0: "batch"},)
    export("cnn_default", cnn, (1, 3, 4, 4))
    export("cnn_any_batch", cnn, (2, 3, 4, 4), dynamic_shapes=any_batch)
    export("cnn_with_norm", cnn, (2, 3, 4, 4), dynamic_shapes=any_batch, optimize=False)
    export("mlp_softmax", nn.Sequential(nn.Linear(3, 2), nn.Softmax(1)), (1, 3))
    whole_batch = nn.Sequential(nn.Flatten(0), nn.Linear(3, 2), nn.Unflatten(0, (1, 2)))
    export("mlp_of_one_sample", whole_batch, (1, 3))


if __name__ == "__main__":
    main()
