"""The nets of examples/fashion_mnist, in PyTorch."""

from typing import Any

import torch
from torch import nn


def make_model(net: str) -> Any:
    if net == "mlp":
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 49, 10)),
    )
    return model.to(memory_format=torch.channels_last) if net == "cnn_channels_last" else model
