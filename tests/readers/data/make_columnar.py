"""Writes columnar/: Parquet and Arrow files by pyarrow, and in types.jsonl what it reads back."""

import datetime
import decimal
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

FOLDER = Path(__file__).parent / "columnar"


def write_parquet(name, table, **options):
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(table)
    pq.write_table(table, FOLDER / name, write_statistics=False, **options)


def write_ipc(name, table, new=pa.ipc.new_file, **options):
    table = pa.table(table)
    with new(FOLDER / name, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=3)


def all_types():
    rows = range(7)
    words = ["é" * i + str(i) for i in rows]
    lists = [list(range(i % 4)) for i in rows]
    columns = {"flag": pa.array([i % 3 == 0 for i in rows])}
    for name in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]:
        ends = np.iinfo(name)
        columns[name] = pa.array([ends.min, ends.max, *rows[2:]], name)
    for name in ["float16", "float32", "float64"]:
        columns[name] = pa.array(np.arange(7, dtype=name) / 4 - 1)
    for name in ["string", "large_string", "string_view", "binary", "large_binary", "binary_view"]:
        columns[name] = pa.array(words, getattr(pa, name)())
    box = pa.list_(pa.float32(), 2)
    return pa.table(
        columns
        | {
            "fixed": pa.array([f"{i:02}".encode() for i in rows], pa.binary(2)),
            "coded": pa.array(["de", "en", "en"] * 2 + ["fr"]).dictionary_encode(),
            "price": pa.array([decimal.Decimal(i) / 4 for i in rows], pa.decimal128(5, 2)),
            "count": pa.array([decimal.Decimal(i) for i in rows], pa.decimal128(20, 0)),
            "day": pa.array([datetime.date(1969, 12, 29) + datetime.timedelta(i) for i in rows]),
            "time": pa.array([1_700_000_000_000 + i for i in rows], pa.timestamp("ms", "UTC")),
            "wait": pa.array(rows, pa.duration("us")),
            "ids": pa.array(lists, pa.list_(pa.int32())),
            "large_ids": pa.array(lists, pa.large_list(pa.int64())),
            "id_view": pa.array(lists, pa.list_view(pa.int16())),
            "flags": pa.array([[n == 1 for n in row] for row in lists], pa.list_(pa.bool_())),
            "words": pa.array([words[: i % 3] for i in rows]),
            "pair": pa.array([words[i % 2 :][:2] for i in rows], pa.list_(pa.string(), 2)),
            "grid": pa.array([[[i, 1], [2, 3], [4, 5]] for i in rows], pa.list_(box, 3)),
            "boxes": pa.array([[[n, 0.5] for n in row] for row in lists], pa.list_(box)),
            "user": pa.array([{"id": i, "home": {"city": words[i]}} for i in rows]),
            "objects": pa.array([[{"x": n, "name": words[n]} for n in row] for row in lists]),
            "tags": pa.array(
                [[(words[n], n) for n in row] for row in lists], pa.map_(pa.string(), pa.int64())
            ),
        }
    )


def as_blobs(table):
    """The rows as pyarrow reads them, with times as counts and a blob for each field."""
    for name, plain in [("day", pa.int32()), ("time", pa.int64()), ("wait", pa.int64())]:
        table = table.set_column(table.column_names.index(name), name, table[name].cast(plain))
    for row in table.to_pylist():
        user, objects, tags = row.pop("user"), row.pop("objects"), row.pop("tags")
        row |= {"user.id": user["id"], "user.home.city": user["home"]["city"]}
        row |= {f"objects.{key}": [one[key] for one in objects] for key in ["x", "name"]}
        row |= {"tags.key": [tag[0] for tag in tags], "tags.value": [tag[1] for tag in tags]}
        yield json.dumps(row, default=lambda v: v.decode() if isinstance(v, bytes) else float(v))


def write_types():
    table = all_types()
    write_parquet("types.parquet", table, row_group_size=3, compression="zstd")
    write_ipc("types.feather", table, compression="lz4")
    write_ipc("types.arrow", table, new=pa.ipc.new_stream)
    lines = list(as_blobs(pq.read_table(FOLDER / "types.parquet")))
    assert lines == list(as_blobs(pa.ipc.open_stream(FOLDER / "types.arrow").read_all()))
    (FOLDER / "types.jsonl").write_text("\n".join(lines) + "\n")


def write_odd_values():
    write_parquet(
        "gaps.parquet",
        {
            "n": [1, None, 3],
            "text": ["a", "b", None],
            "ids": [None, [1, None], [2, 3]],
            "grid": [[[1, 2]], None, [[3, 4]]],
            "user": [{"id": 1}, None, {"id": 3}],
            "nothing": [None] * 3,
        },
    )
    write_parquet(
        "casts.parquet",
        {
            "n": pa.array([1, 300, 3], pa.int32()),
            "x": [1.0, 2.0, 2.5],
            "digits": ["7", "8", "nine"],
            "boxes": [[[1, 2], [3, 4]], [], [[5], [6, 7, 8]]],
            "day": [datetime.date(2024, 2, 27 + i) for i in range(3)],
        },
    )
    union = pa.UnionArray.from_sparse(
        pa.array([0, 1], "int8"), [pa.array([1, 2]), pa.array(["a", "b"])]
    )
    write_ipc("union.arrow", {"either": union, "n": [5, 6]})
    write_parquet(
        "int96.parquet",
        {"t": [datetime.datetime(9999, 1, 1)]},
        use_deprecated_int96_timestamps=True,
    )
    picture = io.BytesIO()
    Image.new("RGB", (1, 1), (1, 2, 3)).save(picture, "PNG")
    write_parquet("images.parquet", {"image": [{"bytes": picture.getvalue(), "path": "a.png"}]})


def write_schemas():
    write_parquet("a.parquet", {"n": pa.array([1], "int32"), "x": [1], "old": ["o"]})
    write_parquet("b.parquet", {"x": [2.5], "n": [2**40]})
    for unit in ["ms", "us"]:
        write_parquet(f"{unit}.parquet", {"t": pa.array([1000], pa.timestamp(unit))})


def write_long_files():
    ids = range(240)
    write_parquet(
        "groups.parquet",
        {"id": ids, "name": [f"n{i}" for i in ids]},
        row_group_size=20,
        compression="none",
        use_dictionary=False,
        write_page_checksum=True,
    )
    ids = range(140_000)
    write_parquet(
        "one_group.parquet",
        {"id": ids, "twice": [2 * i for i in ids]},
        compression="zstd",
        use_dictionary=False,
        column_encoding="DELTA_BINARY_PACKED",
    )
    # Its rows take 64 GiB together.
    coded = pa.DictionaryArray.from_arrays(np.zeros(1 << 16, "int32"), ["x" * (1 << 20)])
    write_parquet("repeats.parquet", {"text": coded}, compression="zstd", store_schema=False)


def write_what_tools_write():
    views = pa.DictionaryArray.from_arrays(
        pa.array([1, None, 0], "uint32"), pa.array(["a", "more than twelve bytes"], "string_view")
    )
    write_ipc("coded_views.arrow", {"kind": views})
    wide = [decimal.Decimal(n) for n in [1, 10**19, 3]]
    write_parquet("wide_decimal.parquet", {"d": pa.array(wide, pa.decimal128(38, 0))})
    grid = np.arange(6).reshape(1, 2, 3)
    tensors = {"plain": grid, "turned": grid.transpose(0, 2, 1)}
    write_parquet(
        "tensors.parquet",
        {name: pa.FixedShapeTensorArray.from_numpy_ndarray(x) for name, x in tensors.items()},
    )
    write_parquet("no_rows.parquet", {"t": pa.array([], "float64"), "s": pa.array([], "float64")})
    write_parquet("unnamed.parquet", {"": [0], "n": [5], "__index_level_0__": [7]})
    linked = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    write_parquet("image_paths.parquet", {"image": pa.array([{"path": "a.jpg"}], linked)})
    # 15,000 rows of 100 kB follow empty ones.
    for name, empty in [("few_empty", 199), ("many_empty", 69_999)]:
        codes = np.repeat(np.array([0, 1], "int32"), [empty, 15_000])
        coded = pa.DictionaryArray.from_arrays(codes, ["", "x" * 100_000])
        write_parquet(f"{name}.parquet", {"text": coded}, compression="zstd", store_schema=False)


def write_pages():
    """parquet_pages_test.cc has the same formulas. Each column's pages end at other rows."""
    rows = np.arange(700)
    table = pa.table(
        {
            "same": pa.array(rows * 0 + 7, "int32"),
            "runs": pa.array(np.where(rows % 100 < 50, rows // 100, rows % 5), "uint32"),
            "many": pa.array(rows * 7919 % 1009, "float32"),
            "wide": pa.array(rows % 37 - 2**40, "int64"),
            "late_gaps": pa.array(rows % 9, "float64", mask=(rows > 300) & (rows % 3 == 0)),
            "gaps": pa.array(rows, "int32", mask=rows % 4 > 1),
            "delta": pa.array(rows * 3, "int64"),
            "text": [f"row {i % 200}" for i in rows],
            "required": pa.array(rows % 11, "int64"),
        }
    )
    table = table.cast(table.schema.set(8, pa.field("required", "int64", nullable=False)))
    for version, codec in [("1.0", "snappy"), ("2.0", "snappy"), ("1.0", "zstd"), ("2.0", "none")]:
        write_parquet(
            f"pages_{version[0]}_{codec}.parquet",
            table,
            compression=codec,
            data_page_version=version,
            use_dictionary=[name for name in table.column_names if name != "delta"],
            column_encoding={"delta": "DELTA_BINARY_PACKED"},
            dictionary_pagesize_limit=1000,
            data_page_size=100,
            write_batch_size=45,
        )
    # Each column is one page of 80 MB.
    zeros = np.zeros(10**7, "int64")
    write_parquet(
        "huge_pages.parquet",
        {f"n{i}": zeros for i in range(8)},
        compression="zstd",
        use_dictionary=False,
        row_group_size=len(zeros),
        data_page_size=2**30,
        max_rows_per_page=len(zeros),
    )
    write_parquet("three.parquet", {"n": [10, 20, 30, 30]}, compression="none")


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_types()
    write_odd_values()
    write_schemas()
    write_long_files()
    write_pages()
    write_what_tools_write()
