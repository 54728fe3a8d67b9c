"""Makes up the files that the manual's commands and programs read."""

import gzip
import io
import json
import random
import shutil
import struct
import tarfile
import zlib
from pathlib import Path

from doc_pages import ROOT

MODELS = ROOT / "tests/onnx/data"
JPEG = ROOT / "tests/readers/data/images/420.jpg"
FASHION = "/usr/share/datasets/fashion-mnist"
WORDS = ["good", "bad", "long", "plot"]
NOISE = random.Random(1)


def png(height: int, width: int) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    rows = b"".join(b"\0" + NOISE.randbytes(3 * width) for _ in range(height))
    parts = (header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def shard(samples: int) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for i in range(samples):
            for name, content in ((f"{i}.jpg", JPEG.read_bytes()), (f"{i}.cls", b"%d" % i)):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return out.getvalue()


def scenes() -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        tar.add(JPEG.parent / "masks/photo.jpg", "0.jpg")
        tar.add(JPEG.parent / "masks/palette.png", "0.mask.png")
    return out.getvalue()


def idx(shape: tuple[int, ...], values: bytes) -> bytes:
    return gzip.compress(struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + values)


def npy(shape: tuple[int, ...], values: bytes) -> bytes:
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + values


def safetensors(name: str, shape: list[int], values: bytes) -> bytes:
    header = json.dumps({name: {"dtype": "U8", "shape": shape, "data_offsets": [0, len(values)]}})
    return struct.pack("<Q", len(header)) + header.encode() + values


def contents() -> dict[str, bytes | str]:
    reviews = [(" ".join(NOISE.choices(WORDS, k=1 + i % 9)), 1 + i % 5) for i in range(40)]
    table = "text\tstars\n" + "".join(f"{text}\t{stars}\n" for text, stars in reviews)
    lines = "".join(json.dumps({"text": t, "stars": str(s)}) + "\n" for t, s in reviews)
    pixels, labels = NOISE.randbytes(40 * 28 * 28), bytes(range(10)) * 4
    files: dict[str, bytes | str] = {
        "reviews.tsv": table,
        "films.tsv": table,
        "books-0.jsonl.gz": gzip.compress(lines.encode()),
        "vocab.txt": "\n".join(["<pad>", "<unk>", *WORDS[:3]]),
        "scenes.tar": scenes(),
        "g.csv": "price\n" + "1.5\n" * 5 + "cheap\n",
        "images.npy": npy((40, 28, 28), pixels),
        "labels.npy": npy((40,), labels),
        "images.safetensors": safetensors("data", [40, 28, 28], pixels),
    }
    for i in range(16):
        files[f"sales-{i:02}.csv"] = f"zip,item,price\n0{i}123,tea,{i}.5\n"
        files[f"train-{i:03}.tar"] = files[f"val-{i:02}.tar"] = shard(2)
        for folder in ("train", "val"):
            files[f"{folder}/{('cat', 'dog')[i % 2]}/{i}.png"] = png(21, 19)
    for part in ("train", "t10k"):
        files[f"{part}-images-idx3-ubyte.gz"] = idx((40, 28, 28), pixels)
        files[f"{part}-labels-idx1-ubyte.gz"] = idx((40,), labels)
    for job in (ROOT / "examples/fashion_mnist").glob("*.toml"):
        files[str(job.relative_to(ROOT))] = job.read_text().replace(FASHION, "../..")
    files["job.toml"] = (ROOT / "examples/fashion_mnist/mlp.toml").read_text().replace(FASHION, ".")
    return files


def make_data(folder: Path) -> None:
    for name, content in contents().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    shutil.copy(MODELS / "mlp/model.onnx", folder / "model.onnx")
    shutil.copy(MODELS / "mlp/inputs.safetensors", folder / "in.safetensors")
    shutil.copy(MODELS / "encoder/model.onnx", folder / "encoder.onnx")
    shutil.copy(MODELS / "residual_cnn/model.onnx", folder / "classifier.onnx")
