"""Writes the masks and 16-bit images in masks/, and what Pillow makes of them.

Needs what make_images.py needs.
"""

import io

import numpy as np
from make_images import HERE, Array, encode, exif, picture, safetensors
from PIL import Image, ImageOps

WIDTH, HEIGHT = 40, 28
# In most of these, some centres lie just between two pixels.
SIZES = [(12, 6), (15, 21), (28, 12), (6, 10), (1, 1), (44, 3), (40, 28)]


def make_files() -> dict[str, bytes]:
    rng = np.random.default_rng(0)
    ids = rng.choice(np.array([0, 1, 7, 20, 255], np.uint8), (HEIGHT, WIDTH))
    palette = Image.fromarray(ids).convert("P")
    palette.putpalette(rng.bytes(768))
    dim = rng.integers(0, 4096, (HEIGHT, WIDTH)).astype(np.uint16)
    dim[3, 5] = 60000  # A hot pixel.
    return {
        "photo.jpg": encode(picture(WIDTH, HEIGHT), "JPEG"),
        "turned.jpg": encode(picture(WIDTH, HEIGHT), "JPEG", exif=exif(6)),
        "grey.png": encode(Image.fromarray(ids), "PNG"),
        "as_rgb.png": encode(Image.fromarray(ids).convert("RGB"), "PNG"),
        "palette.png": encode(palette, "PNG", transparency=0),
        "turned.png": encode(palette, "PNG", exif=exif(7)),
        "dim.png": encode(Image.fromarray(dim), "PNG"),
    }


def make_results(files: dict[str, bytes]) -> dict[str, Array]:
    def upright(data: bytes) -> Image.Image:
        return ImageOps.exif_transpose(Image.open(io.BytesIO(data)))

    nearest = Image.Resampling.NEAREST
    results = {}
    for name in ["palette.png", "turned.png", "dim.png"]:
        image = upright(files[name])
        for width, height in SIZES:
            results[f"{name}/{height}x{width}"] = np.array(image.resize((width, height), nearest))
    scaled = upright(files["palette.png"]).resize((17, 12), nearest)
    results["center"] = np.array(scaled.crop((4, 2, 13, 11)))
    results["colours"] = np.array(upright(files["photo.jpg"]).resize((12, 6), nearest))
    smooth = upright(files["dim.png"]).resize((15, 31), Image.Resampling.BILINEAR)
    results["smooth"] = np.array(smooth)
    for name in ["grey1.png", "palette2_interlaced.png", "grey16.png"]:
        results[name] = np.array(Image.open(HERE / name))
    return {name: result.astype(np.float32) for name, result in results.items()}


def main() -> None:
    files = make_files()
    files["expected.safetensors"] = safetensors(make_results(files))
    (HERE / "masks").mkdir(exist_ok=True)
    for name, data in files.items():
        (HERE / "masks" / name).write_bytes(data)


if __name__ == "__main__":
    main()
