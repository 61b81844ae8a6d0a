"""Times candidates on this GPU, and fits its architecture's table of costs to them.

docs/cost-model.md explains it.
"""

import argparse
import math
import sys
from dataclasses import astuple
from fnmatch import fnmatch
from pathlib import Path

from cost_file import constants_of, with_values
from fitting import Sample, fit
from timings import (
    Programs,
    draw_products,
    listed_products,
    load,
    time_and_save,
    without_widening,
    write_whole,
)

ROOT = Path(__file__).resolve().parents[2]
HELD_OUT_EVERY = 4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev refit", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=1000, help="products to time (1000)")
    add("--seed", type=int, default=1, help="of those products (1)")
    add("--longest-side", type=int, default=16384, help="of those products (16384)")
    add("--shapes", type=Path, metavar="FILE", help="time the products of this list instead")
    add("--seconds", type=float, default=math.inf, help="stop timing after about this long")
    add("--save", type=Path, metavar="FILE", help="for the timings (build/timings-SEED.json)")
    add("--time-only", action="store_true", help="leave the fit for later")
    add("--from", dest="saved", type=Path, nargs="+", metavar="FILE", help="fit saved timings")
    add("--only", nargs="+", default=["*"], metavar="KEY", help="fit only these, as in 'wgmma.*'")
    add("-o", "--output", type=Path, default=ROOT / "build/costs.ini", help="(build/costs.ini)")
    add("--bin", type=Path, default=ROOT / "build/bin", help="the programs' folder (build/bin)")
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.longest_side < 16:
        parser.error("--count must be at least 1, and --longest-side at least 16")
    if arguments.saved and arguments.time_only:
        parser.error("--from times nothing, so it does not go with --time-only")
    return arguments


def spelled(value: float) -> str:
    """Three digits are more than the timings can tell."""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def print_quality(samples: dict[str, Sample], tables: dict[str, str]) -> None:
    print(f"{'':18}{'error of a time':>18}{'regret of a product':>27}")
    print(f"{'':18}" + "".join(f"{word:>9}" for word in ["median", "90%", "mean", "90%", "worst"]))
    for part, sample in samples.items():
        for moment, costs in tables.items():
            figures = "".join(f"{each:9.1%}" for each in astuple(sample.quality(costs)))
            print(f"{f'{part}, {moment}':18}{figures}")


def refit(programs: Programs, paths: list[Path], patterns: list[str], output: Path) -> None:
    files = [load(path) for path in paths]
    all_timed = [timed for _, own in files for timed in own]
    if len(all_timed) < HELD_OUT_EVERY:
        raise ValueError(f"a fit needs the timings of at least {HELD_OUT_EVERY} products")
    architecture, *others = {
        programs.json_of("targets", target)["targets"][0]["architecture"]
        for target in {timed.target for timed in all_timed}
    }
    if others:
        raise ValueError(f"the timings are of both {architecture} and {others[0]}; fit each alone")
    costs = (ROOT / "core/targets/costs.ini").read_text()
    old = constants_of(costs, architecture)
    for pattern in patterns:
        if not any(fnmatch(key, pattern) for key in old):
            raise ValueError(f"no constant of {architecture} matches '{pattern}'")
    keys = [key for key in old if any(fnmatch(key, pattern) for pattern in patterns)]

    all_timed = [without_widening(programs, timed) for timed in all_timed]
    held_out = Sample(programs, all_timed[::HELD_OUT_EVERY])
    fitted = Sample(programs, [each for at, each in enumerate(all_timed) if at % HELD_OUT_EVERY])
    values = {key: spelled(value) for key, value in fit(fitted, costs, architecture, keys).items()}
    changed = {key: value for key, value in values.items() if float(value) != old[key]}
    devices = " and ".join(sorted({device for device, _ in files}))
    source = f"fitted to {len(fitted.questions):,} timings of candidates on {devices}"
    new_costs = with_values(costs, architecture, changed | {"source": source})
    write_whole(output, new_costs)

    for key, value in changed.items():
        print(f"{key:40}{old[key]:>8g} -> {value}")
    print(f"\n{len(changed)} of {len(keys)} constants of {architecture} changed. It is {source}.")
    print(f"{len(held_out.products)} of the {len(all_timed)} products were held out.\n")
    print_quality({"fitted": fitted, "held out": held_out}, {"before": costs, "after": new_costs})
    print(f"\nWrote {output}")


def main() -> None:
    arguments = parse_arguments()
    programs = Programs(arguments.bin)
    path = arguments.save or ROOT / f"build/timings-{arguments.seed}.json"
    try:
        if not arguments.time_only and not arguments.output.parent.is_dir():
            raise ValueError(f"there is no folder for '{arguments.output}'")
        if not arguments.saved:
            products = draw_products(arguments.seed, arguments.longest_side)
            if arguments.shapes:
                products = listed_products(arguments.shapes)
            time_and_save(programs, products, arguments.count, arguments.seconds, path)
            print(f"Wrote {path}")
        if not arguments.time_only:
            refit(programs, arguments.saved or [path], arguments.only, arguments.output)
    except (OSError, ValueError) as error:
        print(f"refit: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
