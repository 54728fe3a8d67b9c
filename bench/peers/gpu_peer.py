"""PyTorch's side of scripts/gpu-check.

    gpu_peer.py full|small COMMAND ARGUMENT...

It prints a line of JSON, or says what is missing and exits with 77. The small sizes run on the
CPU, beside the simulation.
"""

import importlib.util
import json
import math
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn


def skip(reason: str) -> NoReturn:
    print(reason)
    sys.exit(77)


def need(*packages: str) -> None:
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        skip(f"This Python lacks {' and '.join(missing)}.")


need("torch")

import torch  # noqa: E402
from example_nets import make_model  # noqa: E402
from torch import nn  # noqa: E402

FULL = sys.argv[1] == "full"
DEVICE = "cuda" if FULL else "cpu"
SECONDS = 3 if FULL else 0.2
SIDE, TOKENS = (224, 128) if FULL else (64, 16)
BATCH_SIZES = {"mlp": 128, "cnn": 128, "resnet50": 256 if FULL else 4, "bert": 32 if FULL else 4}
COMPARED_SAMPLES = 8 if FULL else 4
PIXEL_MEAN, PIXEL_STD = 127.5, 64.0

Tensors = dict[str, Any]


class Scores(nn.Module):  # type: ignore[misc]
    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.classifier(input_ids=input_ids, attention_mask=attention_mask).logits


def build(name: str) -> Any:
    """The same random weights each time, and no dropout."""
    torch.manual_seed(0)
    if name == "resnet50":
        need("torchvision")
        from torchvision.models.resnet import Bottleneck, ResNet

        model = ResNet(Bottleneck, [3, 4, 6, 3] if FULL else [1, 1, 1, 1])
    elif name == "bert":
        need("transformers")
        from transformers import BertConfig, BertForSequenceClassification

        config = BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0)
        if not FULL:
            config.update({"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2})
        model = Scores(BertForSequenceClassification(config))
    else:
        return make_model(name)
    with torch.no_grad():
        for key, weights in model.named_parameters():
            # Scales of 1 and biases of 0 would hide faults.
            if weights.ndim == 1:
                weights += 0.1 * torch.randn_like(weights)
            # Deep random nets amplify rounding, unless their residual branches are weak.
            if key.endswith("bn3.weight"):
                weights *= 0.2
    return model


def made_up_samples(name: str, count: int) -> Tensors:
    """As Stoker reads them: the model's inputs, and then the label."""
    torch.manual_seed(1)
    if name == "bert":
        mask = torch.arange(TOKENS) < torch.randint(TOKENS // 2, TOKENS + 1, (count, 1))
        ids = torch.randint(1, 30522, (count, TOKENS)) * mask
        label = torch.randint(2, (count,))
        return {"input_ids": ids, "attention_mask": mask.long(), "label": label}
    shape, classes = ((3, SIDE, SIDE), 1000) if name == "resnet50" else ((1, 28, 28), 10)
    pixels = torch.randint(256, (count, *shape), dtype=torch.uint8)
    return {"x": pixels, "label": torch.randint(classes, (count,))}


def as_inputs(samples: Tensors, device: str, dtype: Any = torch.float32) -> list[Any]:
    return [
        (values.to(device, dtype) - PIXEL_MEAN) / PIXEL_STD if key == "x" else values.to(device)
        for key, values in samples.items()
        if key != "label"
    ]


def write_job(folder: Path, job: str, name: str, samples: Tensors, settings: str) -> None:
    from safetensors.torch import save_file

    save_file(samples, folder / f"{job}.safetensors")
    lines = ['model = "model.onnx"', f'train.path = "{job}.safetensors"', settings]
    if name == "resnet50":
        lines.append(f"inputs.x = {{ mean = {PIXEL_MEAN}, std = {PIXEL_STD} }}")
    else:
        # The older exporter leaves out padding_idx, so the table is in doubt.
        lines.append('trainable = ["*word_embeddings.weight"]')
    (folder / f"{job}.toml").write_text("\n".join(lines) + "\n")


def export(name: str, place: str) -> Tensors:
    need("onnx", "safetensors")
    folder, samples = Path(place), made_up_samples(name, 2)
    inputs = list(samples)[:-1]
    torch.onnx.export(
        build(name),
        tuple(as_inputs(samples, "cpu")),
        folder / "model.onnx",
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
        input_names=inputs,
        output_names=["logits"],
        dynamic_axes={key: {0: "batch"} for key in [*inputs, "logits"]},
    )
    # After one step, the momentum in the checkpoint is the gradient.
    sgd = "optimizer = { learning_rate = 1e-3, momentum = 0.9 }"
    step = f'batch_size = {COMPARED_SAMPLES}\ncheckpoint_dir = "step"\n{sgd}'
    write_job(folder, "step", name, made_up_samples(name, COMPARED_SAMPLES), step)
    optimizer = 'optimizer = { type = "adamw", learning_rate = 1e-5 }' if name == "bert" else sgd
    size = BATCH_SIZES[name]
    samples = made_up_samples(name, (64 if name == "bert" else 8) * size)
    write_job(folder, "speed", name, samples, f"batch_size = {size}\n{optimizer}")
    return {}


def one_step(name: str, dtype: Any) -> tuple[float, Tensors]:
    model, samples = build(name).to(DEVICE, dtype).train(), made_up_samples(name, COMPARED_SAMPLES)
    scores = model(*as_inputs(samples, DEVICE, dtype))
    loss = nn.functional.cross_entropy(scores, samples["label"].to(DEVICE))
    loss.backward()
    return loss.item(), {key: weights.grad.cpu() for key, weights in model.named_parameters()}


def relative_errors(gradients: Tensors, exact: Tensors) -> dict[str, float]:
    # Some gradients are 0 but for rounding, such as that of the bias of attention's keys.
    least = 1e-3 * torch.stack([values.norm() for values in exact.values()]).median()
    errors = {
        key: (gradients[key].double() - values).norm() / values.norm().clamp(min=least)
        for key, values in exact.items()
    }
    return {key: error.nan_to_num(math.inf).item() for key, error in errors.items()}


def gradients(name: str, place: str) -> Tensors:
    """Sets Stoker's and PyTorch's float32 gradients against PyTorch's float64 ones."""
    from safetensors.torch import load_file

    loss, exact = one_step(name, torch.float64)
    saved = load_file(next(Path(place, "step").glob("step-*.safetensors")))
    errors = relative_errors({key: saved[f"optimizer/{key}.momentum"] for key in exact}, exact)
    worst = max(errors, key=errors.__getitem__)
    theirs = relative_errors(one_step(name, torch.float32)[1], exact)
    return {
        "loss": loss,
        "tensors": len(errors),
        "worst": worst,
        "error": errors[worst],
        "float32_error": max(theirs.values()),
    }


def calls_per_second(call: Callable[[], object], calls_per_round: int) -> float:
    """The first round compiles and tunes, and more of them warm up."""
    for seconds in (0, SECONDS / 2, SECONDS):
        calls, start = 0, time.perf_counter()
        while calls == 0 or time.perf_counter() - start < seconds:
            for _ in range(calls_per_round):
                call()
            calls += calls_per_round
        if FULL:
            torch.cuda.synchronize()
    return calls / (time.perf_counter() - start)


def training_rate(name: str, setting: str, layout: Any) -> float:
    """The batch is on the device already."""
    model, samples = build(name).to(DEVICE).train(), made_up_samples(name, BATCH_SIZES[name])
    inputs, labels = as_inputs(samples, DEVICE), samples["label"].to(DEVICE)
    if layout is torch.channels_last:
        model, inputs = model.to(memory_format=layout), [inputs[0].to(memory_format=layout)]
    if name == "bert":
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)

    def forward() -> Any:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=setting != "float32"):
            return nn.functional.cross_entropy(model(*inputs), labels)

    # This mode replays CUDA graphs.
    loss = torch.compile(forward, mode="reduce-overhead") if setting == "compiled" else forward

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return calls_per_second(step, 4) * len(labels)


def train(name: str, *settings: str) -> Tensors:
    """Each setting counts with its faster layout, which in bfloat16 is channels last."""
    torch.backends.cudnn.benchmark = True
    layouts = [torch.channels_last, None] if name in ("cnn", "resnet50") else [None]
    return {
        setting: max(
            training_rate(name, setting, layout)
            for layout in layouts[: None if setting == "float32" else 1]
        )
        for setting in settings
    }


def loader(folder: str, count: str) -> Tensors:
    """As Stoker does, it sends uint8 through pinned memory, and normalises on the device."""
    need("torchvision")
    from torchvision.datasets import ImageFolder
    from torchvision.io import decode_jpeg, read_file
    from torchvision.transforms import v2

    workers, size, side = (int(count), 256, 224) if FULL else (int(count), 4, 32)
    # Each worker has two batches under way, and one more is being handed over.
    if shutil.disk_usage("/dev/shm").free < (needed := 3 * workers * size * 3 * side * side):
        skip(f"The DataLoader needs {needed >> 20} MiB in /dev/shm.")
    recipe = v2.Compose([v2.RandomResizedCrop(side), v2.RandomHorizontalFlip()])
    images = ImageFolder(folder, recipe, loader=lambda path: decode_jpeg(read_file(path)))
    batches = torch.utils.data.DataLoader(
        images,
        size,
        sampler=torch.utils.data.RandomSampler(images, num_samples=1 << 40),
        num_workers=workers,
        pin_memory=FULL,
        multiprocessing_context="fork",
    )
    take = iter(batches).__next__

    def step() -> None:
        pixels, labels = take()
        pixels.to(DEVICE, non_blocking=True).float().sub_(PIXEL_MEAN).div_(PIXEL_STD)
        labels.to(DEVICE, non_blocking=True)

    # Workers deliver in rounds.
    return {"images_per_s": calls_per_second(step, workers) * size}


if __name__ == "__main__":
    if FULL and not torch.cuda.is_available():
        skip("This PyTorch cannot use the GPU.")
    # Float32 is to mean float32, and cuDNN's default is TF32.
    torch.backends.cudnn.allow_tf32 = False
    commands: list[Callable[..., Tensors]] = [export, gradients, train, loader]
    command = {function.__name__: function for function in commands}[sys.argv[2]]
    print(json.dumps(command(*sys.argv[3:])))
