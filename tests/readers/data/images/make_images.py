"""Writes the images in this folder, and what Pillow and torchvision make of them.

Needs Pillow, NumPy, PyTorch and torchvision.
"""

import io
import json
import struct
import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import functional

HERE = Path(__file__).parent
Array = NDArray[Any]
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]
PNG_KINDS = {  # Colour type, channels and depths.
    "grey": (0, 1, [1, 2, 4, 8, 16]),
    "rgb": (2, 3, [8, 16]),
    "palette": (3, 1, [1, 2, 4, 8]),
    "grey_alpha": (4, 2, [8, 16]),
    "rgba": (6, 4, [8, 16]),
}


def picture(width: int, height: int) -> Image.Image:
    """Ramps, hard edges and noise, with no symmetry."""
    y, x = np.mgrid[:height, :width]
    planes = [x * 255 / width, y * 255 / height, (x // 5 + y // 7) % 2 * 255]
    noise = np.random.default_rng(0).normal(0, 12, (height, width, 3))
    return Image.fromarray((np.dstack(planes) + noise).clip(0, 255).astype(np.uint8))


def encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def chunk(kind: bytes, data: bytes) -> bytes:
    checksum = struct.pack(">I", zlib.crc32(kind + data))
    return struct.pack(">I", len(data)) + kind + data + checksum


def raw_png(values: Array, colour: int, depth: int, interlaced: bool) -> bytes:
    """Pillow reads every kind of PNG, but writes only some."""
    rows = b""
    for left, top, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in values[top::down, left::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            rows += b"\0" + np.packbits(bits).tobytes()
    height, width = values.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    chunks = [chunk(b"IHDR", header), chunk(b"gAMA", struct.pack(">I", 100000))]
    if colour == 3:
        palette = np.random.default_rng(1).bytes(3 << depth)
        chunks += [chunk(b"PLTE", palette), chunk(b"tRNS", b"\0" if interlaced else b"\x80")]
    chunks += [chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def exif(orientation: int) -> Image.Exif:
    tags = Image.Exif()
    tags.endian = "<" if orientation % 2 else ">"
    tags[0x010F] = "A maker"
    tags[0x0112] = orientation
    return tags


def make_files() -> dict[str, bytes]:
    small, large = picture(23, 17), picture(75, 53)
    cmyk = encode(Image.merge("CMYK", [*small.split(), small.convert("L")]), "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    files = {
        "420.jpg": encode(large, "JPEG", subsampling="4:2:0"),
        "422.jpg": encode(large, "JPEG", subsampling="4:2:2", restart_marker_blocks=3),
        "444.jpg": encode(small, "JPEG", subsampling="4:4:4"),
        "progressive.jpg": encode(large, "JPEG", progressive=True),
        "grey.jpg": encode(small.convert("L"), "JPEG"),
        "rgb.jpg": encode(small, "JPEG", keep_rgb=True),
        "cmyk.jpg": cmyk,
        "ycck.jpg": cmyk[:transform] + b"\2" + cmyk[transform + 1 :],
        "turn6.png": encode(picture(13, 9), "PNG", exif=exif(6)),
    }
    for turn in range(2, 9):
        files[f"turn{turn}.jpg"] = encode(picture(35, 21), "JPEG", exif=exif(turn))
    for name, (colour, channels, depths) in PNG_KINDS.items():
        for number, depth in enumerate(depths):
            values = np.random.default_rng(depth).integers(0, 1 << depth, (9, 11, channels))
            interlaced = number % 2 == 1
            file = f"{name}{depth}{'_interlaced' * interlaced}.png"
            files[file] = raw_png(values, colour, depth, interlaced)
    return files


def upright_rgb(data: bytes) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode == "I;16":  # Its conversion would clip instead of scaling.
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    return image.convert("RGBA").convert("RGB")


def make_results(files: dict[str, bytes]) -> dict[str, Array]:
    results = {f"decoded/{name}": np.array(upright_rgb(data)) for name, data in files.items()}
    photo, turned = upright_rgb(files["420.jpg"]), upright_rgb(files["turn6.jpg"])
    bilinear, bicubic = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
    middle = functional.center_crop(functional.resize(photo, 24), [19, 19])
    tensor = functional.to_tensor(middle)
    draft = Image.open(io.BytesIO(files["420.jpg"]))
    draft.draft("RGB", (16, 12))
    others = {
        "smaller": photo.resize((20, 16), bilinear),
        "tiny": photo.resize((3, 2), bilinear),
        "wider": photo.resize((90, 7), bilinear),
        "larger": turned.resize((33, 41), bilinear),
        "bicubic": photo.resize((31, 22), bicubic),
        "bicubic_larger": turned.resize((33, 41), bicubic),
        "shorter_side": functional.resize(photo, 18),
        "center": functional.center_crop(functional.resize(turned, 16), [16, 16]),
        "resize_center": middle,
        "imagenet": functional.normalize(tensor, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        "reduced": draft.resize((16, 12), bilinear, (0, 0, 75 / 4, 53 / 4)),
    }
    results.update({name: np.asarray(result) for name, result in others.items()})
    results["grey"] = np.array(upright_rgb(files["rgb8.png"]).convert("L"))[..., None]
    results["grey_smaller"] = np.array(others["smaller"].convert("L"))[..., None]

    # The mean and the deviation of top, left, height and width.
    torch.manual_seed(0)
    for width, height in [(500, 375), (60, 400)]:
        blank = Image.new("1", (width, height))
        draw = transforms.RandomResizedCrop.get_params
        boxes = np.array([draw(blank, [0.08, 1], [3 / 4, 4 / 3]) for _ in range(20000)])
        results[f"crops/{width}x{height}"] = np.float32([boxes.mean(0), boxes.std(0)])
    return results


def safetensors(tensors: dict[str, Array]) -> bytes:
    header, data = {}, b""
    for name, array in sorted(tensors.items(), key=lambda item: -item[1].itemsize):
        header[name] = {
            "dtype": "U8" if array.dtype == np.uint8 else "F32",
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def tar(members: dict[str, bytes]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def tfrecord(image: bytes) -> bytes:
    """An Example whose one feature is image/encoded."""

    def field(number: int, data: bytes) -> bytes:
        high, low = divmod(len(data), 128)
        return bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + data

    def checked(data: bytes) -> bytes:
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    feature = field(1, b"image/encoded") + field(2, field(1, field(1, image)))
    example = field(1, field(1, feature))
    return checked(struct.pack("<Q", len(example))) + checked(example)


def main() -> None:
    files = make_files()
    files["expected.safetensors"] = safetensors(make_results(files))
    shard = {"a.jpg": files["444.jpg"], "b.jpg": files["444.jpg"][:700], "c.png": files["rgb8.png"]}
    files["shard.tar"] = tar(shard)
    files["shard.tfrecord"] = b"".join(map(tfrecord, shard.values()))
    for name, data in files.items():
        (HERE / name).write_bytes(data)


if __name__ == "__main__":
    main()
