"""Writes the Parquet files and JPEG shards to the folder given, and fills the bucket.

It needs the JPEGs of make_data.py, and an S3 server at AWS_ENDPOINT_URL.
"""

import io
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import numpy as np
import peer_support as support
import pyarrow as pa
from litdata.streaming import Cache
from pyarrow import parquet

RANDOM = np.random.default_rng(0)


def write_text(folder: Path) -> None:
    """100,000 documents of about 2 KB, whose words follow Zipf's law, and ten times that."""
    letters = np.array(list("etaoinshrdlcumwfgypb"))
    words = np.array(["".join(RANDOM.choice(letters, RANDOM.integers(2, 9))) for _ in range(50000)])
    chances = 1 / np.arange(1, len(words) + 1)
    corpus = " ".join(RANDOM.choice(words, 4_000_000, p=chances / chances.sum()))
    starts = RANDOM.integers(0, len(corpus) - 50000, 100000)
    ends = starts + 50 + RANDOM.exponential(2000, len(starts)).astype(int)
    texts = [corpus[start:end] for start, end in zip(starts, ends, strict=True)]
    table = pa.table({"id": np.arange(len(texts)), "text": texts})
    parquet.write_table(table, folder / "text.parquet", row_group_size=10000)
    tenfold = pa.concat_tables([table] * 10)
    parquet.write_table(tenfold, folder / "text_x10.parquet", row_group_size=10000)


def write_numbers(folder: Path) -> None:
    """Two million rows in the shape of the HIGGS data set: a label and 28 features."""
    rows = 2_000_000
    columns = {f"x{index}": RANDOM.standard_normal(rows, np.float32) for index in range(28)}
    table = pa.table({"label": RANDOM.integers(0, 2, rows).astype(np.float32), **columns})
    parquet.write_table(table, folder / "numbers.parquet", row_group_size=250000)


def write_shards(folder: Path, jpegs: list[bytes], shards: int, images: int) -> None:
    folder.mkdir()
    for shard in range(shards):
        with tarfile.open(folder / f"{shard:04}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for index in range(shard * images, (shard + 1) * images):
                members = {"jpg": jpegs[index % len(jpegs)], "cls": b"%d" % (index % 10)}
                for extension, content in members.items():
                    member = tarfile.TarInfo(f"{index:06}.{extension}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


def write_litdata(folder: Path, jpegs: list[bytes]) -> None:
    """More images than a run reads, since LitData would read them again from its cache."""
    folder.mkdir()
    cache = Cache(str(folder), chunk_bytes="64MB")
    for index in range(12000):
        cache[index] = {"jpg": jpegs[index % len(jpegs)], "cls": index % 10}
    cache.done()
    cache.merge()


def write_classes(folder: Path, jpegs: list[bytes]) -> None:
    for index, jpeg in enumerate(jpegs[:1000]):
        path = folder / f"class{index % 10}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg)


def upload(folder: Path) -> None:
    client = boto3.client("s3")
    if not client.list_buckets()["Buckets"]:
        client.create_bucket(Bucket=support.BUCKET)

    def put(path: Path) -> None:
        key = str(path.relative_to(folder))
        client.put_object(Bucket=support.BUCKET, Key=key, Body=path.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, filter(Path.is_file, folder.rglob("*"))))


if __name__ == "__main__":
    data = Path(sys.argv[1])
    shutil.rmtree(data, ignore_errors=True)
    data.mkdir()
    pictures = [Path(path).read_bytes() for path in support.files("jpg")]
    write_shards(data / "shards", pictures, shards=80, images=500)
    write_shards(data / "small_shards", pictures, shards=1000, images=8)
    write_litdata(data / "litdata", pictures)
    write_classes(data / "classes", pictures)
    upload(data)
    for name in ("small_shards", "litdata", "classes"):
        shutil.rmtree(data / name)
    write_text(data)
    write_numbers(data)
