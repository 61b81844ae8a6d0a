"""Converts GPT-2 to each format with one call, and prints its perplexity beside its speed.

    pip install . torch transformers
    python3 examples/gpt2_formats.py

A format is that of the weights, or "INPUTS,WEIGHTS" to round each layer's inputs too. The speed is
that of reading the text in windows, on a GPU if there is one. The first line is PyTorch's own.
"""

import argparse
import copy
import math
import time
from pathlib import Path
from typing import Any

import polygemm as pg
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

FORMATS = ["bf16", "e4m3:row", "i8:row", "mxfp8", "mxfp6", "nvfp4", "mxfp4", "mxfp8,mxfp8"]
LEAST_SECONDS = 1


def perplexity_of(model: Any, windows: list[Any]) -> float:
    """Each token but the first of its window is predicted from those before it."""
    total = 0.0
    for window in windows:
        logits = model(window[None], use_cache=False).logits[0, :-1].float()
        total += torch.nn.functional.cross_entropy(logits, window[1:], reduction="sum").item()
    return math.exp(total / sum(len(window) - 1 for window in windows))


def tokens_per_second(model: Any, windows: list[Any]) -> float:
    start, tokens = time.perf_counter(), 0
    while time.perf_counter() - start < LEAST_SECONDS:
        for window in windows:
            logits = model(window[None], use_cache=False).logits
            tokens += len(window)
        logits[0, 0, 0].item()  # Waits for a GPU.
    return tokens / (time.perf_counter() - start)


def report(label: str, model: Any, windows: list[Any]) -> None:
    megabytes = sum(x.nbytes for x in (*model.parameters(), *model.buffers())) / 1e6
    with torch.inference_mode():
        # The first pass also warms the second up.
        perplexity, speed = perplexity_of(model, windows), tokens_per_second(model, windows)
    print(f"{label:20}{perplexity:11.2f}{speed:10.0f}{megabytes:7.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("formats", nargs="*", default=FORMATS)
    parser.add_argument("--model", default="openai-community/gpt2", help="or a folder")
    parser.add_argument("--text", type=Path, default=Path(__file__).parent.parent / "LICENSE")
    parser.add_argument("--tokens", type=int, default=1024, help="the most to read")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()

    try:
        text = " ".join(arguments.text.read_text().split())
        tokenizer = AutoTokenizer.from_pretrained(arguments.model)
        original = AutoModelForCausalLM.from_pretrained(arguments.model).eval()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    tokens = tokenizer(text, verbose=False).input_ids[: max(arguments.tokens, 0)]
    if len(tokens) < 2:
        parser.error("a perplexity needs at least two tokens")
    dtype = torch.float32 if arguments.device == "cpu" else torch.bfloat16
    original.to(arguments.device, dtype)
    context = original.config.max_position_embeddings
    windows = list(torch.tensor(tokens, device=arguments.device).split(context))

    print(f"{f'{len(tokens)} tokens, {arguments.device}':20} perplexity  tokens/s     MB")
    report(str(dtype), original, windows)
    for formats in arguments.formats:
        inputs, _, weights = formats.rpartition(",")
        try:
            model = pg.nn.convert(copy.deepcopy(original), weights, input_format=inputs or None)
        except ValueError as error:
            parser.error(str(error))
        report(formats, model, windows)


if __name__ == "__main__":
    main()
