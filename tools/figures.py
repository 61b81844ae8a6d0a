"""Writes docs/results.md, its charts and the README's tables of speed.

Measured figures come from perf/results/*.json, and predicted ones from the command. A device may
have several files: DEVICE.json holds its listed cases, and DEVICE-drawn.json those drawn at random.
Any file with data other than normal random numbers is shown by its kinds of data.

Usage: figures.py POLYGEMM [--check]
"""

import argparse
import csv
import json
import re
import statistics
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[1]
START, END = "<!-- Written by tools/figures.py. -->\n", "<!-- End. -->\n"
HEADLINE_GROUP = "large"
MOST_SHAPES_TO_NAME = 6
CLEAR_GAIN = 1.1  # A ratio that the noise between runs does not explain.

Case = dict[str, Any]
Item = TypeVar("Item")

INTRODUCTION = """\
# Results

<!-- Written by tools/figures.py from perf/results. Run ./dev figures after changing those. -->

This page has the measured speed of polygemm beside the vendor's library, which is called the
*peer*. [Benchmarks](benchmarks.md#method) has the method, and shows how to time your own shapes.

A *case* is one timed product. Its *ratio* is polygemm's speed over the peer's in the same run, so a
ratio above 1 means that polygemm is faster. A set of cases is summed up by the geometric mean of
its ratios, their 5th percentile and the least of them. With fewer than 20 cases the last two are
the same. An *error* is the worst among the sampled elements, relative to that element of |A||B|,
for operands that are already in their format. At a normwise accuracy it is relative to the norms of
the element's row and column.

The data is normal random numbers unless a table names other matrices. That suits
[emulation](emulation.md), whose speed depends on the data.

| Note | Meaning |
|---|---|
| emulated | polygemm planned an emulation. |
| peer may emulate | The peer was fastest with its own emulation allowed. |
| peer in a format | The peer has no such product, and multiplied in that format instead. |
| peer dense | The peer had dense operands. polygemm's [2:4](sparsity.md) rate counts the zeros. |
"""

PREDICTIONS = """\
## Predictions for other devices

**No kernel of polygemm has been timed on these devices.** Its speeds below are predicted by the
[cost model](cost-model.md), with the kernels that [`selftest`](nvidia.md#unlocking-kernels) would
unlock, and without emulation. Beside each stands what others measured for the vendor's library, so
a difference mixes the model's error with the gap between two libraries. The sustained clocks of
`mi300x` and `mi355x` come from such measurements, so their lines are no independent check.
"""


@dataclass
class Run:
    """One file of results."""

    path: Path
    facts: dict[str, Any]

    @property
    def cases(self) -> list[Case]:
        return [case for case in self.facts["rows"] if case.get("checked", True)]

    @property
    def large_cases(self) -> list[Case]:
        return [case for case in self.cases if group_of(case) == HEADLINE_GROUP]

    @property
    def has_families(self) -> bool:
        return any(family_of(case) != "normal" for case in self.cases)

    @property
    def is_drawn(self) -> bool:
        return "drawn" in self.path.stem.split("-") and not self.has_families

    @property
    def is_listed(self) -> bool:
        return not self.is_drawn and not self.has_families

    @property
    def is_on_a_gpu(self) -> bool:
        return self.facts["backend"] in ("cuda", "hip")

    @property
    def peer(self) -> str:
        """The peer's libraries. Older files name them only in each case, before any remark."""
        names = {
            re.split(r" in \w+,| on dense| with an", case["peer"])[0]
            for case in self.cases
            if "peer" in case
        }
        text = self.facts.get("peer_libraries") or " and ".join(sorted(names)) or "none"
        # cuBLAS gives its version 13.1.0 as 130100.
        return re.sub(
            r"(cuBLAS\w*) (\d+)(\d\d)(\d\d)\b",
            lambda found: f"{found[1]} {found[2]}.{int(found[3])}.{int(found[4])}",
            text,
        )


def grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def group_of(case: Case) -> str:
    return case.get("group") or "other"


def family_of(case: Case) -> str:
    return case.get("data") or "normal"


def kind_of(case: Case) -> str:
    """What sets a case apart from others of its group, apart from its shape and layout."""
    words = [f"`{case['format']}`"]
    if case.get("stored_format"):
        words.append(f"stored as `{case['stored_format']}`")
    if case.get("accuracy", "standard") != "standard":
        words.append(f"`{case['accuracy']}`")
    if case.get("named_emulation"):
        words.append(f"emulation `{case['named_emulation']}`")
    if case.get("named_kernel"):
        words.append(f"kernel `{case['named_kernel']}`")
    return ", ".join(words)


def shape_of(case: Case) -> str:
    sides = [case[side] for side in "mnk"]
    shape = f"{sides[0]}³" if len(set(sides)) == 1 else "×".join(map(str, sides))
    return f"{case['batch']:,} of {shape}" if case.get("batch", 1) > 1 else shape


def shapes_of(cases: Sequence[Case]) -> str:
    names = list(grouped(cases, shape_of))
    if len(names) <= MOST_SHAPES_TO_NAME:
        return ", ".join(names)
    ranges = {
        title: span([case.get(title.lower(), 1) for case in cases], "{:,}".format)
        for title in ("M", "N", "K", "batch")
    }
    if ranges["batch"] == "1":
        del ranges["batch"]
    return "; ".join(f"{title} {values}" for title, values in ranges.items())


def notes_on(cases: Sequence[Case]) -> str:
    def notes_of(case: Case) -> Iterable[str]:
        if case.get("emulation", "off") != "off":
            yield "emulated"
        if "emulation" in case.get("peer_routine", ""):
            yield "peer may emulate"
        if found := re.search(r" in (\w+), as it has no such product", case.get("peer", "")):
            yield f"peer in `{found[1]}`"
        if " on dense operands" in case.get("peer", ""):
            yield "peer dense"
        if "peer_tflops" not in case:
            yield "no peer"

    notes = grouped((note for case in cases for note in notes_of(case)), str)
    return "; ".join(
        note if len(each) == len(cases) else f"{note} in {len(each)}"
        for note, each in notes.items()
    )


def ratios_of(cases: Iterable[Case]) -> list[float]:
    return [case["tflops"] / case["peer_tflops"] for case in cases if "peer_tflops" in case]


def quantile(values: Sequence[float], share: float) -> float:
    """As `polygemm bench` takes it, so that both print the same figure."""
    return sorted(values)[int(share * len(values))]


def span(values: Sequence[float], spell: Callable[[float], str]) -> str:
    return "–".join(dict.fromkeys([spell(min(values)), spell(max(values))]))


def speeds_of(cases: Iterable[Case]) -> str:
    def spell(rate: float) -> str:
        return f"{rate:.0f}" if rate >= 10 else f"{rate:.2g}"

    return span([case["tflops"] for case in cases], spell)


def mean_ratio(cases: Iterable[Case]) -> str:
    ratios = ratios_of(cases)
    return f"{statistics.geometric_mean(ratios):.2f}" if ratios else ""


def fifth_percentile(cases: Iterable[Case]) -> str:
    ratios = ratios_of(cases)
    return f"{quantile(ratios, 0.05):.2f}" if ratios else ""


def least_ratio(cases: Iterable[Case]) -> str:
    ratios = ratios_of(cases)
    return f"{min(ratios):.2f}" if ratios else ""


def worst(cases: Iterable[Case], key: str) -> str:
    errors = [case[key] for case in cases if case.get(key) is not None]
    if not errors:
        return ""
    return f"{max(errors):.1e}" if max(errors) else "0"


def paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False) + "\n"


def table(headings: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    head, *body = ("| " + " | ".join(map(str, line)) + " |\n" for line in [headings, *lines])
    return head + "|---" * len(headings) + "|\n" + "".join(body)


def conditions(run: Run) -> str:
    facts, cases = run.facts, run.cases
    words = [f"polygemm {facts['library']}"]
    words += [facts["runtime"]] if "runtime" in facts else []
    words += [f"driver {facts['driver']}"] if "driver" in facts else []
    if "power_limit_watts" in facts:
        words.append(f"a power limit of {facts['power_limit_watts']:.0f} W")
    if clocks := [case["clock_mhz"] for case in cases if "clock_mhz" in case]:
        words.append(f"clocks of {span(clocks, '{:.0f}'.format)} MHz")
    listing = ", ".join(words[:-1]) + " and " + words[-1] if len(words) > 1 else words[0]
    text = (
        f"[`{run.path.name}`](../perf/results/{run.path.name}) has {len(cases)} cases, measured on "
        f"{facts['date'][:10]} with {listing}. The peer is {run.peer}."
    )
    if "seed" in facts:
        text += f" The cases were drawn with the seed {facts['seed']}."
    if wrong := len(facts["rows"]) - len(cases):
        text += f" **Cases with a wrong result, which are left out: {wrong}.**"
    if skipped := len(facts.get("skipped", [])):
        text += f" Cases that were skipped, for reasons that the file gives: {skipped}."
    if not facts.get("complete", True):
        text += " **The run was cut short.**"
    return paragraph(text)


def by_group(run: Run) -> str:
    groups = grouped(run.cases, group_of)
    kinds = grouped(run.cases, kind_of)
    sets = [
        (group, kind, cases)
        for group in groups
        for kind, members in kinds.items()
        if (cases := [case for case in members if group_of(case) == group])
    ]
    # Listed cases were chosen one by one, so only a random sample has a meaningful total.
    if run.is_drawn:
        sets += [("**all**", kind, cases) for kind, cases in kinds.items()]
        sets += [(group, "**all**", cases) for group, cases in groups.items()]
        sets.append(("**all**", "**all**", run.cases))
    headings = ["Group", "Format", "Cases", "TFLOP/s", "Mean ratio", "5th percentile", "Least"]
    figures = (len, speeds_of, mean_ratio, fifth_percentile, least_ratio, notes_on)
    lines = ([group, kind, *(each(cases) for each in figures)] for group, kind, cases in sets)
    shapes = ([group, shapes_of(cases)] for group, cases in groups.items())
    return table(["Group", "Shapes (M×N×K)"], shapes) + "\n" + table([*headings, "Notes"], lines)


def by_family(run: Run) -> str:
    families = grouped(run.cases, family_of)
    kinds = list(grouped(run.cases, kind_of))

    def cells(cases: Sequence[Case], kind: str) -> list[str]:
        own = [case for case in cases if kind_of(case) == kind]
        return [mean_ratio(own), worst(own, "worst_error"), worst(own, "peer_worst_error")]

    definitions = "[Benchmarks](benchmarks.md#kinds-of-data) defines the matrices."
    parts = [paragraph(f"{definitions} M×N×K is {shapes_of(run.cases)}.")]
    for first in range(0, len(kinds), 2):
        pair = kinds[first : first + 2]
        headings = [text for kind in pair for text in (f"{kind}: ratio", "Error", "Peer's error")]
        lines = (
            [family, *(cell for kind in pair for cell in cells(cases, kind))]
            for family, cases in families.items()
        )
        parts.append(table(["Matrices", *headings], lines))
    return "\n".join(parts)


def errors_by_format(run: Run) -> str:
    # A peer that multiplied in another format has an error of another kind.
    def comparable(cases: Sequence[Case]) -> list[Case]:
        return [case for case in cases if "no such product" not in case.get("peer", "")]

    lines = (
        [kind, worst(cases, "worst_error"), worst(comparable(cases), "peer_worst_error")]
        for kind, cases in grouped(run.large_cases, kind_of).items()
    )
    text = "The errors of the large cases, which include rounding the result to the output's type:"
    return paragraph(text) + "\n" + table(["Format", "Error", "Peer's error"], lines)


def planner_and_host(run: Run) -> str:
    """How well a GPU's times were predicted, and what a call cost the calling thread."""
    sentences = []
    misses = [
        abs(case["predicted_seconds"] / case["seconds"] - 1)
        for case in run.cases
        if case.get("predicted_seconds")
    ]
    if misses:
        sentences.append(
            f"Half of the planner's predicted times were within {quantile(misses, 0.5):.0%} of the "
            f"measured ones, and nine in ten within {quantile(misses, 0.9):.0%}."
        )
    host = [
        case["repeat_host_seconds"]
        for case in run.cases
        if case.get("workspace_bytes") == 0 and case.get("repeat_host_seconds")
    ]
    if host:
        sentences.append(
            "A repeated call that needs no workspace took the calling thread a median of "
            f"{1e6 * quantile(host, 0.5):.1f} µs, with its launch."
        )
    return paragraph(" ".join(sentences))


def section_of(run: Run) -> str:
    if run.has_families:
        return "\n".join(["### Kinds of data\n", conditions(run), by_family(run)])
    title = "Cases drawn at random" if run.is_drawn else "Listed cases"
    parts = [f"### {title}\n", conditions(run), by_group(run)]
    parts += [errors_by_format(run)] if run.is_listed and run.large_cases else []
    parts += [planner_and_host(run)] if run.is_on_a_gpu else []
    return "\n".join(parts)


def report(command: str, kind: str, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"report.{kind}"
        subprocess.run([command, "report", *arguments, "-o", path], check=True)
        return path.read_text()


def beside_its_prediction(command: str, published: dict[str, str]) -> list[str]:
    sides = [published[side] for side in "mnk"]
    target, form = published["target"], published["format"]
    flags = ["--predict", target, "--shape", "x".join(sides), "--format", form]
    # The libraries did not emulate.
    (own,) = csv.DictReader(report(command, "csv", *flags, "--emulation", "off").splitlines())
    predicted, measured = float(own["predicted_tflops"]), float(published["tflops"])
    return [
        f"`{target}`",
        f"`{form}`",
        "×".join(sides),
        f"[{published['library']}]({published['source']})",
        f"{measured:.4g}",
        f"*≈{predicted:.4g}*",
        f"{predicted / measured - 1:+.0%}",
    ]


def predictions(command: str) -> str:
    lines = (ROOT / "perf/published.csv").read_text().splitlines()
    published = csv.DictReader(line for line in lines if not line.startswith("#"))
    headings = ["Target", "Format", "M×N×K", "Library", "Its TFLOP/s", "polygemm, predicted"]
    compared = (beside_its_prediction(command, line) for line in published)
    return PREDICTIONS + "\n" + table([*headings, "Difference"], compared)


def by_device(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """GPUs come first, and a device's listed cases before its drawn ones and its kinds of data."""
    ordered = sorted(runs, key=lambda run: (not run.is_on_a_gpu, run.has_families, run.is_drawn))
    return grouped(ordered, lambda run: str(run.facts["device"]))


def measured_sections(runs: Iterable[Run]) -> str:
    return "\n".join(
        "\n".join([f"## {device}\n", *map(section_of, own)])
        for device, own in by_device(runs).items()
    )


def headline_of(run: Run) -> str:
    opening = f"against {run.peer}, on the {run.facts['device']}"
    if run.has_families:
        sentences = [f"**Other data**, {opening}."]
        for kind, cases in grouped(run.cases, kind_of).items():
            families = filter(None, map(ratios_of, grouped(cases, family_of).values()))
            if means := [statistics.geometric_mean(ratios) for ratios in families]:
                sentences.append(
                    f"Over {len(means)} kinds of matrix, {kind} has ratios of "
                    f"{span(means, '{:.2f}'.format)}, and "
                    f"{sum(mean >= CLEAR_GAIN for mean in means)} of them reach {CLEAR_GAIN}."
                )
        return paragraph(" ".join(sentences))
    if run.is_drawn:
        kinds = list(grouped(run.cases, kind_of))
        means_by_group = (
            [
                group,
                *(mean_ratio(grouped(cases, kind_of).get(kind, [])) for kind in kinds),
                shapes_of(cases),
            ]
            for group, cases in grouped(run.cases, group_of).items()
        )
        text = (
            f"**{len(run.cases)} products drawn at random as scientific codes make them have a "
            f"mean ratio of {mean_ratio(run.cases)}** {opening}. The median is "
            f"{quantile(ratios_of(run.cases), 0.5):.2f}, the 5th percentile "
            f"{fifth_percentile(run.cases)}, and the least {least_ratio(run.cases)}."
        )
        plot = "![Each drawn product's ratio to the peer](docs/ratios.svg)\n"
        summary = table(["Group", *kinds, "Shapes"], means_by_group)
        return "\n".join([paragraph(text), plot, "Their mean ratios are:\n", summary])
    large = run.large_cases
    if not large:
        return ""
    lines = (
        [kind, len(cases), speeds_of(cases), mean_ratio(cases), least_ratio(cases), notes_on(cases)]
        for kind, cases in grouped(large, kind_of).items()
    )
    sides = span([case[side] for case in large for side in "mnk"], str)
    text = f"**Large products**, with sides of {sides}, {opening}:"
    headings = ["Format", "Shapes", "TFLOP/s", "Mean ratio", "Least", "Notes"]
    return paragraph(text) + "\n" + table(headings, lines)


def with_headlines(readme: str, runs: Iterable[Run]) -> str:
    ordered = [run for own in by_device(runs).values() for run in own if run.is_on_a_gpu]
    ordered.sort(key=lambda run: not run.is_drawn)
    headlines = "\n".join(filter(None, map(headline_of, ordered)))
    return f"{readme[: readme.index(START)]}{START}\n{headlines}\n{readme[readme.index(END) :]}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the manual's figures.")
    parser.add_argument("command", help="the polygemm executable")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    arguments = parser.parse_args()
    paths = sorted(ROOT.glob("perf/results/*.json"))
    runs = [Run(path, json.loads(path.read_text())) for path in paths]
    # Beside a GPU's bars, a CPU's would have no length.
    charted = [str(run.path) for run in runs if run.is_on_a_gpu and run.is_listed]
    drawn = [str(run.path) for run in runs if run.is_on_a_gpu and run.is_drawn]
    chart = "![Large products by format, beside the peer](speed.svg)\n"
    results = [INTRODUCTION, chart, measured_sections(runs), predictions(arguments.command)]
    pages = {
        "docs/results.md": "\n".join(results),
        "docs/speed.svg": report(arguments.command, "svg", *charted, "--group", HEADLINE_GROUP),
        "docs/ratios.svg": report(arguments.command, "svg", *drawn, "--ratios"),
        "README.md": with_headlines((ROOT / "README.md").read_text(), runs),
    }
    for name, text in pages.items():
        if not arguments.check:
            (ROOT / name).write_text(text)
        elif (ROOT / name).read_text() != text:
            sys.exit(f"{name} is out of date; run ./dev figures")


if __name__ == "__main__":
    main()
