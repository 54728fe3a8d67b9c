"""Writes the WebP, BMP, GIF and TIFF files in others/, and what Pillow makes of them.

Needs what make_images.py needs, and tifffile.
"""

import io
import struct
from typing import Any

import numpy as np
import tifffile
from make_images import HERE, Array, encode, exif, picture, safetensors, upright_rgb
from PIL import Image, ImageOps

WIDTH, HEIGHT = 19, 17
RANDOM = np.random.default_rng(0)
PHOTO = picture(WIDTH, HEIGHT)
GREY = PHOTO.convert("L")
BILEVEL = PHOTO.convert("1")
PALETTE = PHOTO.quantize(13)
ALPHA = Image.merge("RGBA", [*PHOTO.split(), GREY])
DEEP = RANDOM.integers(0, 1 << 16, (HEIGHT, WIDTH, 3), np.uint16)
FRAMES = {"save_all": True, "append_images": [ImageOps.flip(PHOTO)]}


def raw_bmp(bits: int, coding: int, table: bytes, pixels: bytes, height: int = 3) -> bytes:
    """Pillow reads more kinds of BMP than it writes. These are 5 pixels wide."""
    colours = len(table) // 4 if bits <= 8 else 0
    header = struct.pack("<IiiHHI12xI4x", 40, 5, height, 1, bits, coding, colours) + table
    start = 14 + len(header)
    return b"BM" + struct.pack("<I4xI", start + len(pixels), start) + header + pixels


def bmp_files() -> dict[str, bytes]:
    noise = RANDOM.bytes
    os2 = struct.pack("<I4xIIHHHH", 86, 74, 12, 5, 3, 1, 4)
    runs8 = bytes([2, 7, 0, 3, 1, 2, 3, 0, 0, 0, 0, 2, 2, 0, 2, 9, 0, 0, 5, 4, 0, 1])
    runs4 = bytes([5, 0x12, 0, 0, 0, 5, 0x34, 0x56, 0x70, 0, 0, 0, 5, 0xAB, 0, 1])
    return {
        "rgb": encode(PHOTO, "BMP"),
        "alpha": encode(ALPHA, "BMP"),
        "grey": encode(GREY, "BMP"),
        "bilevel": encode(BILEVEL, "BMP"),
        "palette": encode(PALETTE, "BMP"),
        "top_down": raw_bmp(24, 0, b"", noise(48), height=-3),
        "555": raw_bmp(16, 0, b"", noise(36)),
        "565": raw_bmp(16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), noise(36)),
        "masks": raw_bmp(32, 3, struct.pack("<3I", 0xFF000000, 0xFF0000, 0xFF00), noise(60)),
        "os2": b"BM" + os2 + noise(48 + 12),
        "runs8": raw_bmp(8, 1, noise(40), runs8),
        "runs4": raw_bmp(4, 2, noise(64), runs4),
    }


def gif_files() -> dict[str, bytes]:
    inset = bytearray(encode(PALETTE, "GIF", transparency=3, comment="words" * 60))
    frame = inset.index(b"," + struct.pack("<4H", 0, 0, WIDTH, HEIGHT))
    inset[6:10] = struct.pack("<HH", WIDTH + 5, HEIGHT + 3)
    inset[frame + 1 : frame + 5] = struct.pack("<HH", 2, 1)
    return {
        "interlaced": encode(PALETTE, "GIF", interlace=True),
        "plain": encode(PALETTE, "GIF", interlace=False),
        "grey": encode(GREY, "GIF", optimize=False),
        "frames": encode(PHOTO, "GIF", **FRAMES),
        "inset": bytes(inset),
    }


def webp_files() -> dict[str, bytes]:
    inset = Image.new("RGBA", (WIDTH + 8, HEIGHT + 6))
    inset.paste(PHOTO, (4, 2))
    return {
        "lossy": encode(PHOTO, "WEBP"),
        "lossless": encode(PHOTO, "WEBP", lossless=True),
        "alpha": encode(ALPHA, "WEBP"),
        "turned": encode(PHOTO, "WEBP", exif=exif(6)),
        "frames": encode(PHOTO, "WEBP", **FRAMES),
        "inset": encode(
            inset, "WEBP", lossless=True, save_all=True, append_images=[ImageOps.flip(inset)]
        ),
    }


def tiff(values: Any, **options: Any) -> bytes:
    out = io.BytesIO()
    tifffile.imwrite(out, np.asarray(values), metadata=None, software=False, **options)
    return out.getvalue()


def tiff_files() -> dict[str, bytes]:
    planes = np.moveaxis(np.array(PHOTO), 2, 0)
    inks = Image.merge("CMYK", ALPHA.split())
    return {
        "rgb": encode(PHOTO, "TIFF"),
        "lzw": encode(PHOTO, "TIFF", compression="tiff_lzw", strip_size=300),
        "jpeg": encode(PHOTO.convert("YCbCr"), "TIFF", compression="jpeg"),
        "ycbcr": encode(PHOTO.convert("YCbCr"), "TIFF", compression="tiff_lzw", exif=exif(3)),
        "fax": encode(BILEVEL, "TIFF", compression="group4"),
        "grey": encode(GREY, "TIFF", compression="packbits"),
        "grey_alpha": encode(ALPHA.convert("LA"), "TIFF"),
        "palette": encode(PALETTE, "TIFF"),
        "alpha": encode(ALPHA, "TIFF"),
        "cmyk": encode(inks, "TIFF"),
        "turned": encode(PHOTO, "TIFF", exif=exif(6)),
        "pages": encode(PHOTO, "TIFF", **FRAMES),
        "inverse": tiff(GREY, photometric="miniswhite"),
        "multiplied": tiff(ALPHA.convert("RGBa"), photometric="rgb", extrasamples=[1]),
        "tiles": tiff(PHOTO, tile=(16, 16), compression="zlib", predictor=True, bigtiff=True),
        "planes": tiff(planes, photometric="rgb", planarconfig="separate", rowsperstrip=5),
        "grey16": tiff(DEEP[..., 0], byteorder=">"),
        "rgb16": tiff(DEEP, tile=(16, 16)),
    }


def refused_files() -> dict[str, bytes]:
    bands = np.zeros((2, 3, 13), np.uint16)
    return {
        "float.tif": tiff(np.zeros((2, 3), np.float32)),
        "signed.tif": tiff(np.zeros((2, 3), np.int16)),
        "wide.tif": tiff(np.zeros((2, 3), np.uint32)),
        "bands.tif": tiff(bands, photometric="minisblack", planarconfig="contig"),
        "lab.tif": encode(Image.new("LAB", (3, 2)), "TIFF"),
        "dim.tif": tiff(DEEP[..., 0] >> 4),
        "vast_tiles.tif": tiff(np.zeros((2, 3), np.uint8), tile=(16, 4096), compression="zlib"),
    }


def main() -> None:
    kinds = {"bmp": bmp_files(), "gif": gif_files(), "webp": webp_files(), "tif": tiff_files()}
    files = {f"{name}.{kind}": data for kind in kinds for name, data in kinds[kind].items()}
    results: dict[str, Array] = {"deep/rgb16.tif": DEEP.astype(np.float32)}
    for name, data in files.items():
        image = Image.open(io.BytesIO(data))
        if image.mode.startswith("I;16"):
            results[f"deep/{name}"] = np.dstack([np.array(image, np.float32)] * 3)
            results[f"rgb/{name}"] = (results[f"deep/{name}"] // 256).astype(np.uint8)
            continue
        results[f"rgb/{name}"] = np.array(upright_rgb(data))
        if image.mode in ("1", "L", "P"):
            results[f"ids/{name}"] = np.array(image).astype(np.uint8)
    files |= refused_files()
    files["expected.safetensors"] = safetensors(results)
    (HERE / "others").mkdir(exist_ok=True)
    for name, data in files.items():
        (HERE / "others" / name).write_bytes(data)


if __name__ == "__main__":
    main()
