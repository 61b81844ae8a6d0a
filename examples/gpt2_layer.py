"""Runs one layer of GPT-2 in each named format, and prints its error beside its speed.

    pip install numpy safetensors huggingface_hub
    python3 examples/gpt2_layer.py build/bin/polygemm

The weights are OpenAI's GPT-2, and the activations are what reaches the layer as the model reads a
text. Errors are relative to the unrounded product, in the Frobenius norm.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]

FORMATS = [
    "bf16",
    "e4m3:tensor",
    "i8:row",
    "e4m3:1x128,e4m3:128x128",
    "mxfp8",
    "mxfp8-e5m2",
    "mxint8",
    "mxfp6",
    "mxfp6-e2m3",
    "mxfp4",
    "nvfp4",
    "bf16,mxfp4",
    "bf16,nvfp4",
]
MODEL = "openai-community/gpt2"
BLOCKS, HEADS, CONTEXT = 12, 12, 1024
ROTATION_SIZE = 128


def tokens_of(text: str, vocabulary: dict[str, int]) -> list[int]:
    """Takes the longest token at each place, which is close to GPT-2's own rule."""
    rest = "\u0120".join(text.encode("ascii", "ignore").decode().split())
    tokens: list[int] = []
    while rest and len(tokens) < CONTEXT:
        length = next((n for n in range(min(len(rest), 32), 0, -1) if rest[:n] in vocabulary), 0)
        tokens += [vocabulary[rest[:length]]] if length else []
        rest = rest[max(length, 1) :]
    return tokens


def layer_inputs(model: str, text: str, wanted: str) -> tuple[Array, Array]:
    """The activations, tokens x K, and the weight, N x K, of the linear layer named `wanted`."""
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file

    files = ["model.safetensors", "vocab.json"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))
    weights: dict[str, Array] = load_file(folder / files[0])
    tokens = tokens_of(text, json.loads((folder / files[1]).read_text()))
    inputs: dict[str, Array] = {}

    def linear(name: str, x: Array) -> Array:
        inputs[name] = x
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normalized(name: str, x: Array) -> Array:
        unit: Array = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return unit * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    count = len(tokens)
    future = np.triu(np.full((count, count), -np.inf, np.float32), 1)
    state = weights["wte.weight"][tokens] + weights["wpe.weight"][:count]
    for block in (f"h.{index}" for index in range(BLOCKS)):
        heads = linear(f"{block}.attn.c_attn", normalized(f"{block}.ln_1", state))
        query, key, value = heads.reshape(count, 3, HEADS, -1).transpose(1, 2, 0, 3)
        scores = query @ key.transpose(0, 2, 1) / query.shape[2] ** 0.5 + future
        shares = np.exp(scores - scores.max(2, keepdims=True))
        mixed = (shares / shares.sum(2, keepdims=True) @ value).transpose(1, 0, 2)
        state = state + linear(f"{block}.attn.c_proj", mixed.reshape(count, -1))
        x = linear(f"{block}.mlp.c_fc", normalized(f"{block}.ln_2", state))
        gelu = x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))
        state = state + linear(f"{block}.mlp.c_proj", gelu)
        if wanted in inputs:
            return inputs[wanted], weights[f"{wanted}.weight"].T
    raise SystemExit(f"GPT-2 has no linear layer '{wanted}'; use one such as h.5.mlp.c_fc")


def with_outliers(seed: int) -> Array:
    """Unit normal values, of which one in a thousand has another added that is ten times larger."""
    random, shape = np.random.default_rng(seed), (CONTEXT, ROTATION_SIZE)
    return random.normal(size=shape) + random.normal(0, 10, shape) * (random.random(shape) < 0.001)


class Layer:
    """A product, in files that the command reads."""

    def __init__(self, command: str, folder: Path, x: Array, weight: Array) -> None:
        self.command, self.folder = command, folder
        self.shape = f"{len(x)}x{len(weight)}x{x.shape[1]}"
        self.exact = x.astype(np.float64) @ weight.astype(np.float64).T
        np.save(folder / "x.npy", x)
        np.save(folder / "w.npy", weight)

    def run(self, line: str) -> None:
        subprocess.run(
            [self.command, *line.split()], cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def error(self, formats: str, flags: str = "") -> float:
        for name, form in (("x", formats.split(",")[0]), ("w", formats.split(",")[-1])):
            self.run(f"quantize {name}.npy -o {name}.safetensors --format {form} {flags}")
        self.run("gemm x.safetensors w.safetensors --transpose-b -o y.npy")
        difference = np.load(self.folder / "y.npy") - self.exact
        return float(np.linalg.norm(difference) / np.linalg.norm(self.exact))

    def speed(self, formats: str) -> str:
        """Measured at the layer's shape, on normal data."""
        self.run(f"bench --shape {self.shape} --format {formats} -o speed.json")
        results = json.loads((self.folder / "speed.json").read_text())
        row = results["rows"][0]
        return f"{row['tflops']:9.4g}  {row['kernel']} on {results['device']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("polygemm", type=Path, help="the command")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--layer", default="h.5.mlp.c_fc")
    parser.add_argument("--text", type=Path, default=Path(__file__).parent.parent / "LICENSE")
    parser.add_argument("--keep", type=Path, help="an .npz that holds the layer between runs")
    parser.add_argument("--outliers", action="store_true", help="use synthetic data instead")
    arguments = parser.parse_args()

    if arguments.outliers:
        x, weight = with_outliers(1), with_outliers(2)
    elif arguments.keep and arguments.keep.exists():
        x, weight = np.load(arguments.keep).values()
    else:
        x, weight = layer_inputs(arguments.model, arguments.text.read_text(), arguments.layer)
        if arguments.keep:
            np.savez(arguments.keep, x, weight)

    with tempfile.TemporaryDirectory() as folder:
        layer = Layer(str(arguments.polygemm.resolve()), Path(folder), x, weight)
        print(f"{layer.shape:25}{'error':>9}{'rotated':>9}{'TFLOP/s':>9}  kernel")
        for formats in FORMATS:
            errors = [layer.error(formats, flags) for flags in ("", f"--hadamard {ROTATION_SIZE}")]
            print(f"{formats:25}{errors[0]:9.4f}{errors[1]:9.4f}{layer.speed(formats)}", flush=True)


if __name__ == "__main__":
    main()
