"""Writes kinds/: arrays by NumPy, archives by Python's tarfile, and gzip members.

The other folders hold made-up data that TensorFlow 2.19, NumPy and tarfile wrote, and in
expected.jsonl what those programs read back.
"""

import gzip
import io
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "kinds"


def write_arrays() -> None:
    counting = np.arange(12).reshape(2, 3, 2)
    arrays = {
        "big_endian": counting.astype(">i4"),
        "big_endian_fortran": np.asfortranarray(counting.astype(">f8")),
        "half": counting.astype("<f2"),
        "bool": np.array([True, False]),
        "no_rows": np.zeros((0, 3, 2), "<i4"),
        "no_columns": np.zeros((2, 0), "<i4"),
        "scalar": np.array(7),
        "complex": np.zeros(2, "<c8"),
        "structured": np.zeros(2, [("a", "<i4")]),
    }
    for name, array in arrays.items():
        np.save(FOLDER / f"{name}.npy", array)
    with (FOLDER / "version_2.npy").open("wb") as file:
        np.lib.format.write_array(file, counting.astype("u1"), version=(2, 0))


def write_tar(name: str, form: int, members: dict[str, bytes | None]) -> None:
    """A member without bytes is a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form) as archive:
        for path, data in members.items():
            info = tarfile.TarInfo(path)
            if data is None:
                info.type, info.linkname = tarfile.LNKTYPE, "elsewhere"
            info.size = len(data or b"")
            archive.addfile(info, io.BytesIO(data or b""))
        size = archive.offset + 2 * tarfile.BLOCKSIZE
    whole = packed.getvalue()[:size]
    (FOLDER / name).write_bytes(gzip.compress(whole, mtime=0) if name.endswith(".gz") else whole)


def write_gzip_headers() -> None:
    """A member for each set of RFC 1952's flags, which holds that number."""
    parts = {4: b"\6\0xy\2\0zz", 8: b"name\0", 16: b"comment\0"}
    packed = b""
    for flags in range(32):
        plain = gzip.compress(b"%d\n" % flags, mtime=0)
        header = plain[:3] + bytes([flags]) + plain[4:10]
        header += b"".join(part for flag, part in parts.items() if flags & flag)
        if flags & 2:
            header += struct.pack("<H", zlib.crc32(header) & 0xFFFF)
        packed += header + plain[10:]
    gzip.decompress(packed)
    (FOLDER / "headers.txt.gz").write_bytes(packed)


def write_untidy_tars() -> None:
    """Each member of these archives, but for the last, holds the last letter of its key."""
    archives = {
        "hidden_folders": "./n/.ipynb_checkpoints/x.txt ./n/a.txt ./n/.old/b/y.txt "
        "./n/__MACOSX/z.txt ./n/b.txt",
        "hidden_root": "u/.cache/n/.git/x.txt u/.cache/n/a.txt u/.cache/n/.old/y.txt "
        "u/.cache/m/b.txt",
        "apart": "a.cls b.cls a.txt b.txt",
        "apart_late": " ".join(f"{i}w.{field}" for i in range(1100) for field in ("cls", "txt"))
        + " a.cls b.cls b.txt a.txt",
        "folder_a_field": "texts/a.txt texts/b.txt labels/a.cls labels/b.cls",
        "folder_sidecars": "texts/a.txt texts/a.log labels/a.cls labels/a.log",
        "folder_a_class": "x/a.cls y/a.txt y/b.cls y/b.txt",
        "name_a_field": "text_a.txt label_a.cls text_b.txt label_b.cls",
        "only_cls": "a.cls b.cls",
        "only_txt": "a.txt b.txt",
        "sparse_fields": "a.cls a.txt b.txt c.cls c.txt",
    }
    for name, paths in archives.items():
        members: dict[str, bytes | None] = {path: path[-5].encode() for path in paths.split()}
        write_tar(f"{name}.tar.gz", tarfile.PAX_FORMAT, members)
    write_tar("grouped_number.tar.gz", tarfile.PAX_FORMAT, {"a.txt": b"1,234"})


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_arrays()
    long = "n" * 120
    mixed: dict[str, bytes | None] = {
        "a.cls": b"3\n",
        "a.JPG": b"one",
        f"{long}.png": b"two",
        f"{long}.cls": b"4",
        "README": b"no field",
        "c.cls": b"5",
        "c.jpeg": b"",
    }
    write_tar("mixed_gnu.tar", tarfile.GNU_FORMAT, mixed)
    write_tar("mixed_pax.tar", tarfile.PAX_FORMAT, mixed)
    faults: dict[str, bytes | None] = {
        "a.cls": b"cat",
        "b.cls": None,
        "c.txt": b"",
        "d.cls": b"1",
        "d.seg.png": b"x",
    }
    write_tar("faults.tar", tarfile.USTAR_FORMAT, faults)
    names: dict[str, bytes | None] = {"./é.d/日本.TXT": b"hi", "e\udcff.txt": b"hi"}
    forms = {"gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT, "ustar": tarfile.USTAR_FORMAT}
    for kind, form in forms.items():
        write_tar(f"names_{kind}.tar.gz", form, names)
    write_gzip_headers()
    write_untidy_tars()


if __name__ == "__main__":
    main()
