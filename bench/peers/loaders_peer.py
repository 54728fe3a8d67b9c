"""pyarrow and Hugging Face datasets on Parquet, and LitData and WebDataset on S3."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import peer_support as support

STORAGE = support.DATA / "storage"
BATCH_ROWS = {"text": 256, "numbers": 1024}


def endless(make: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    while True:
        yield from make()


def pyarrow(name: str, way: str) -> float:
    """Rows a second, over whole passes. They stay in Arrow's memory."""
    from pyarrow import parquet

    path = STORAGE / f"{name}.parquet"

    def read() -> None:
        file = parquet.ParquetFile(path)
        if way == "table":
            parquet.read_table(path)
        elif way == "groups":
            for group in range(file.num_row_groups):
                file.read_row_group(group)
        else:
            for _ in file.iter_batches():
                pass

    return support.calls_per_second(read, warm=1) * int(parquet.read_metadata(path).num_rows)


def datasets(name: str, kind: str) -> float:
    from datasets import load_dataset

    files = str(STORAGE / f"{name}.parquet")
    with tempfile.TemporaryDirectory() as cache:
        rows = load_dataset(
            "parquet", data_files=files, split="train", streaming=True, cache_dir=cache
        ).with_format(None if kind == "lists" else kind)
        batches = endless(lambda: rows.iter(BATCH_ROWS[name]))
        return support.calls_per_second(batches.__next__) * BATCH_ROWS[name]


def image_decoder() -> Callable[[dict[str, Any]], tuple[Any, int]]:
    import torch
    from torch_peer import jpeg_recipe
    from torchvision.io import decode_jpeg

    recipe = jpeg_recipe()

    def decode(sample: dict[str, Any]) -> tuple[Any, int]:
        image = decode_jpeg(torch.frombuffer(sample["jpg"], dtype=torch.uint8))
        return recipe(image), int(sample["cls"])

    return decode


def litdata(workers: int) -> float:
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming import downloader
    from torch_peer import batches_per_second

    # Its fast client refuses a server without TLS, and has no public option for that.
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        url = f"s3://{support.BUCKET}/litdata"
        images = StreamingDataset(url, cache_dir=cache, transform=image_decoder())
        loader = StreamingDataLoader(images, batch_size=64, num_workers=workers)
        return batches_per_second(loader, 2) * 64


def webdataset(workers: int) -> float:
    """It fetches signed URLs with curl, which starts far sooner than AWS's command."""
    import boto3
    from torch_peer import batches_per_second, make_loader
    from webdataset import WebDataset

    client = boto3.client("s3")
    keys = [f"shards/{path.name}" for path in sorted((STORAGE / "shards").iterdir())]
    urls = [
        client.generate_presigned_url("get_object", {"Bucket": support.BUCKET, "Key": key})
        for key in keys
    ]
    images = WebDataset(urls, shardshuffle=False).map(image_decoder()).batched(64)
    return batches_per_second(make_loader(images, workers, batch_size=None), 2) * 64


if __name__ == "__main__":
    cases: list[Callable[..., float]] = [pyarrow, datasets, litdata, webdataset]
    support.run_cases({case.__name__: case for case in cases})
