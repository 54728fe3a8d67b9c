"""PyTorch's DataLoader, and eager training on batches that are already loaded."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import peer_support as support
import torch
from example_nets import make_model
from torch import nn
from torch.utils import data


class Samples:
    def __init__(self, count: int, get: Callable[[Any], Any]) -> None:
        self.count, self.get = count, get

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: Any) -> Any:
        return self.get(index)


class TsvRows(data.IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[list[bytes]]:
        shards = (open(path, "rb", 1 << 18) for path in support.files("tsv"))  # noqa: SIM115
        for lines in itertools.zip_longest(*shards):
            for line in lines:
                if line:
                    yield line[:-1].split(b"\t")


class ShuffledBatches:
    """Far cheaper than BatchSampler(RandomSampler)."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __iter__(self) -> Iterator[Any]:
        order = torch.randperm(self.count).numpy()
        return (order[first : first + 128] for first in range(0, self.count, 128))


def make_loader(dataset: Any, workers: int, **options: Any) -> Any:
    return data.DataLoader(dataset, num_workers=workers, persistent_workers=workers > 0, **options)


def forever(batches: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from batches


def batches_per_second(loader: Any, stretch: int = 1) -> float:
    warm = max(2, 2 * loader.num_workers)
    return support.calls_per_second(forever(loader).__next__, warm, stretch)


def unchanged(batch: Any) -> Any:
    return batch


def ready_loader() -> Any:
    # Arrays are pickled through a pipe, which beats tensors in shared memory.
    batch = support.ready_batch()
    samples = Samples(1 << 30, lambda _: batch)
    return make_loader(samples, 1, batch_size=None, collate_fn=unchanged, prefetch_factor=16)


def fashion_loader() -> Any:
    images, labels = map(torch.from_numpy, support.fashion())

    def get(rows: Any) -> tuple[Any, Any]:
        rows = torch.from_numpy(rows)
        floats = images.index_select(0, rows).float()
        floats.mul_(support.FASHION_SCALE).add_(support.FASHION_SHIFT)
        return floats, labels.index_select(0, rows)

    samples, sampler = Samples(len(images), get), ShuffledBatches(len(images))
    return make_loader(samples, 0, batch_size=None, sampler=sampler, collate_fn=unchanged)


def first_batch() -> float:
    next(iter(ready_loader()))
    return time.monotonic()


def handoff() -> float:
    return batches_per_second(ready_loader())


def collate() -> float:
    pool = torch.from_numpy(support.sample_pool())
    samples = Samples(len(pool) * 1000, lambda index: pool[index % len(pool)])
    loader = make_loader(samples, 0, batch_size=64, shuffle=True)
    return batches_per_second(loader) * support.COLLATED_GB


def fashion() -> float:
    return batches_per_second(fashion_loader()) * 60000 / 469


def jpeg_recipe() -> Any:
    from torchvision.transforms import v2

    return v2.Compose(
        [
            v2.RandomResizedCrop(224),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(support.IMAGENET_MEAN, support.IMAGENET_STD, inplace=True),
        ]
    )


def jpeg(workers: int) -> float:
    from torchvision.io import decode_jpeg, read_file

    paths, recipe = support.files("jpg"), jpeg_recipe()
    samples = Samples(
        len(paths) * 20, lambda index: recipe(decode_jpeg(read_file(paths[index % len(paths)])))
    )
    return batches_per_second(make_loader(samples, workers, batch_size=64, shuffle=True), 2) * 64


def tsv() -> float:
    def columns(rows: list[list[bytes]]) -> list[tuple[bytes, ...]]:
        return list(zip(*rows))  # noqa: B905

    loader = make_loader(TsvRows(), 0, batch_size=256, collate_fn=columns)
    return batches_per_second(loader) * support.tsv_batch_mb()


def train(net: str) -> float:
    torch.manual_seed(0)
    batches = itertools.cycle(list(iter(fashion_loader())))
    model = make_model(net)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, fused=True)

    def step() -> None:
        images, labels = next(batches)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return support.calls_per_second(step) * 128


if __name__ == "__main__":
    cases: list[Callable[..., float]] = [first_batch, handoff, collate, fashion, jpeg, tsv, train]
    support.run_cases({case.__name__: case for case in cases})
