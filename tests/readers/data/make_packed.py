"""Writes packed/: compressed tables, npz files, and tars whose members need unpacking.

Python's own modules, NumPy and pyarrow write them.
"""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa

FOLDER = Path(__file__).parent / "packed"


def write_compressed() -> None:
    text = b"id,name\n" + b"".join(b"%d,n%d\n" % (i, i) for i in range(20))
    packers = {
        "xz": lzma.compress,
        "bz2": bz2.compress,
        "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    }
    for kind, pack in packers.items():
        (FOLDER / f"whole.csv.{kind}").write_bytes(pack(text))
        (FOLDER / f"empty.csv.{kind}").write_bytes(pack(b""))
        (FOLDER / f"joined.csv.{kind}").write_bytes(pack(text[:21]) + pack(text[21:]))


def npy(array: np.ndarray) -> bytes:
    saved = io.BytesIO()
    np.save(saved, array)
    return saved.getvalue()


def write_npz() -> None:
    arrays = {
        "x": np.arange(6, dtype=">i4").reshape(3, 2),
        "größe": np.array([7.5, 8, 9], "<f4"),
        "f": np.asfortranarray(np.arange(6, dtype="u1").reshape(3, 2)),
    }
    np.savez(FOLDER / "stored.npz", **arrays)
    np.savez_compressed(FOLDER / "deflated.npz", **arrays)
    np.savez(
        FOLDER / "untidy.npz",
        names=np.array(["cat", "dog"]),
        y=np.array([1, 2, 3]),
        objects=np.array([{}, None]),
        test_y=np.array([4]),
    )
    # With this limit, every size and offset takes the form that it has beyond 4 GiB.
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 10
    np.savez(FOLDER / "zip64.npz", **arrays)
    zipfile.ZIP64_LIMIT = limit


def write_tar(name: str, members: dict[str, bytes]) -> None:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path, data in members.items():
            info = tarfile.TarInfo(path)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    (FOLDER / name).write_bytes(lzma.compress(packed.getvalue()))


def write_tars() -> None:
    def zipped(data: bytes) -> bytes:
        return gzip.compress(data, mtime=0)

    members = {}
    for i in range(2):
        meta = {"Label": 5 + i, "z": 0.5, "user": {"id": f"u{i}"}, "boxes": [[1, 2]] * i}
        members[f"{i}.JSON"] = json.dumps(meta, indent=2).encode()
        members[f"{i}.meta.json.gz"] = zipped(json.dumps(meta).encode())
        members[f"{i}.txt.gz"] = zipped(b"two words" if i else b"one")
        members[f"{i}.cls.bz2"] = bz2.compress(b"%d\n" % i)
        members[f"{i}.npy"] = npy((np.arange(6).reshape(3, 2) + i).astype(">f8").T)
        members[f"{i}.rows.npy.gz"] = zipped(npy(np.ones((i, 2), "<f2")))
        members[f"{i}.one.npy"] = npy(np.array(200 + 100 * i))
    write_tar("members.txz", members)
    good = zipped(b'{"a": 1}')
    faults = [good[:-3], zipped(b'{"a": '), zipped(b" " * 100_000), good]
    write_tar("faults.txz", {f"{i}.json.gz": data for i, data in enumerate(faults)})


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_compressed()
    write_npz()
    write_tars()


if __name__ == "__main__":
    main()
