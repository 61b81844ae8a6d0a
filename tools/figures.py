"""Writes the figures in docs/ from the results in perf/results, and from perf/published.csv.

Usage: figures.py POLYGEMM [--check]
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
START, END = "<!-- Written by tools/figures.py. -->\n", "<!-- End. -->\n"


def report(command: str, kind: str, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"report.{kind}"
        subprocess.run([command, "report", *arguments, "-o", path], check=True)
        return path.read_text()


def beside_its_prediction(command: str, row: dict[str, str]) -> str:
    shape = "x".join(row[side] for side in "mnk")
    flags = ["--predict", row["target"], "--shape", shape, "--format", row["format"]]
    # The libraries did not emulate.
    (own,) = csv.DictReader(report(command, "csv", *flags, "--emulation", "off").splitlines())
    predicted, measured = float(own["predicted_tflops"]), float(row["tflops"])
    return (
        f"| `{row['target']}` | `{row['format']}` | {shape} | [{row['library']}]({row['source']}) "
        f"| {measured:.4g} | *≈{predicted:.4g}* | {predicted / measured - 1:+.0%} |\n"
    )


def with_published(command: str, page: str) -> str:
    lines = (ROOT / "perf/published.csv").read_text().splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    table = "| Target | Format | M×N×K | Library | Its TFLOP/s | Ours, predicted | Difference |\n"
    table += "|---" * 7 + "|\n" + "".join(beside_its_prediction(command, row) for row in rows)
    return page[: page.index(START)] + START + table + page[page.index(END) :]


def main() -> None:
    command, *flags = sys.argv[1:]
    results = [str(path) for path in sorted(ROOT.glob("perf/results/*.json"))]
    # Beside a GPU's bars, a CPU's would have no length.
    of_gpus = [path for path in results if json.loads(Path(path).read_text())["backend"] != "cpu"]
    pages = {
        "docs/results.md": report(command, "md", *results),
        "docs/speed.svg": report(command, "svg", *of_gpus, "--group", "large"),
        "docs/targets.md": with_published(command, (ROOT / "docs/targets.md").read_text()),
    }
    for name, text in pages.items():
        if "--check" not in flags:
            (ROOT / name).write_text(text)
        elif (ROOT / name).read_text() != text:
            sys.exit(f"{name} is out of date; run ./dev figures")


if __name__ == "__main__":
    main()
