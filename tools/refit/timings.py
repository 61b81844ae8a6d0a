"""Draws products, times their candidates with `polygemm tune`, and keeps the timings in a file."""

import csv
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, fields
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

TITLE = {"format": "polygemm timings", "version": 1}
# Those that are listed twice are drawn twice as often.
FORMATS = [
    *["bf16", "bf16", "f64", "f64", "f32", "f16", "tf32", "i8", "e4m3", "c64", "c32"],
    *["e4m3:1x128,e4m3:128x128", "e4m3:1x128", "mxfp8", "bf16,mxfp4"],
]


@dataclass(frozen=True)
class Product:
    """Its fields are the columns of a list of shapes."""

    m: int
    n: int
    k: int
    batch: int
    format: str
    layout: str


@dataclass(frozen=True)
class Timed:
    """The seconds of each candidate of a product, by its spelling KERNEL/SPLITS. The planner's
    choice comes first."""

    target: str
    product: Product
    seconds: dict[str, float]


class Prediction(NamedTuple):
    seconds: float  # NaN if the library refuses.
    kernel: str  # With its splits of K.
    multiplied_format: str


def question(target: str, product: Product, kernel: str = "-") -> str:
    """A line for predict_times."""
    return " ".join(map(str, (target, *astuple(product), kernel))) + "\n"


class Programs:
    """The folder that holds polygemm and predict_times."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def json_of(self, *arguments: str) -> Any:
        command = [str(self.folder / "polygemm"), *arguments, "--json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise ValueError(result.stderr.strip())
        return json.loads(result.stdout)

    def predict(self, questions: list[str], costs: str | None = None) -> list[Prediction]:
        """Under the tables in the text `costs`, if that is given."""
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(costs or "")
            file.flush()
            result = subprocess.run(
                [self.folder / "predict_times"],
                input="".join(questions),
                env=os.environ | ({"POLYGEMM_COSTS": file.name} if costs else {}),
                capture_output=True,
                text=True,
                check=False,
            )
        # A table that the library ignores causes only a warning.
        if result.returncode != 0 or result.stderr:
            raise ValueError(f"predict_times: {result.stderr.strip()}")
        answers = map(str.split, result.stdout.splitlines())
        return [Prediction(float(seconds), *rest) for seconds, *rest in answers]


def draw_products(seed: int, longest_side: int) -> Iterator[Product]:
    """Sides are log-uniform, and half of the products have them in multiples of 16."""
    most_elements, most_terms = 1 << 27, 1 << 38
    engine = random.Random(seed)

    def side(longest: int, multiple: int) -> int:
        return max(round(math.pow(longest, engine.random()) / multiple), 1) * multiple

    while True:
        form = engine.choice(FORMATS)
        has_blocks = ":" in form or "mx" in form
        multiple = engine.choice([1, 16])
        batch = side(longest_side // 4, 1) if engine.random() < 0.15 else 1
        m, n = side(longest_side, multiple), side(longest_side, multiple)
        k = side(longest_side, 128 if has_blocks else multiple)
        is_k_major = has_blocks or engine.random() < 0.7
        layout = "k-major" if is_k_major else engine.choice(["nn", "nt", "tt"])
        if batch * (m * k + k * n + m * n) <= most_elements and batch * m * n * k <= most_terms:
            yield Product(m, n, k, batch, form, layout)


def listed_products(path: Path) -> Iterator[Product]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    try:
        sizes = [[int(row[key]) for key in ("m", "n", "k", "batch")] for row in rows]
        pairs = zip(sizes, rows, strict=True)
        return iter(
            [Product(m, n, k, b, row["format"], row["layout"]) for (m, n, k, b), row in pairs]
        )
    except (KeyError, TypeError, ValueError):
        columns = ", ".join(field.name for field in fields(Product))
        raise ValueError(f"each row of '{path}' must have {columns}") from None


def present_gpu(programs: Programs) -> tuple[str, str]:
    """Its name, and its target in the catalogue."""
    devices = programs.json_of("info")["devices"]
    gpus = [each for each in devices if each["target"] != "host" and each["usable"]]
    if not gpus:
        raise ValueError("there is no GPU to time; name saved timings with --from")
    name, target, processors = (gpus[0][key] for key in ("name", "target", "processors"))
    listed = programs.json_of("targets", target)["targets"][0]["processors"]
    if processors != listed:
        raise ValueError(
            f"{name} has {processors} processors, and the catalogue's {target} has {listed}; "
            "describe it in a file of devices, and name that in POLYGEMM_DEVICES"
        )
    return name, target


def time_products(programs: Programs, target: str, products: list[Product]) -> list[Timed]:
    with tempfile.TemporaryDirectory() as folder:
        shapes = Path(folder, "shapes.csv")
        with shapes.open("w", newline="") as file:
            heading = [field.name for field in fields(Product)]
            csv.writer(file).writerows([heading, *map(astuple, products)])
        rows = programs.json_of("tune", "--shapes", str(shapes), "-o", f"{folder}/tuning")["rows"]
    all_timed = []
    for product, row in zip(products, rows, strict=True):
        questions = [question(target, product, each["kernel"]) for each in row["candidates"]]
        seconds = {}
        for each, (predicted, kernel, _) in zip(
            row["candidates"], programs.predict(questions), strict=True
        ):
            if math.isclose(predicted, each["predicted_seconds"], rel_tol=1e-6):
                seconds[kernel] = each["seconds"]
            else:
                print(f"left out, as no name gives its plan: {each['kernel']}", file=sys.stderr)
        if seconds:
            all_timed.append(Timed(target, product, seconds))
    return all_timed


def time_and_save(
    programs: Programs, products: Iterator[Product], count: int, most_seconds: float, path: Path
) -> None:
    """Saves after every few products, so an interruption keeps those."""
    per_process = 20
    if path.exists():
        raise ValueError(f"'{path}' holds earlier timings; choose another --seed or --save")
    device, target = present_gpu(programs)
    served = (
        product
        for product in products
        if not math.isnan(programs.predict([question(target, product)])[0].seconds)
    )
    all_timed: list[Timed] = []
    save(path, device, all_timed)
    start = time.monotonic()
    for done in range(0, count, per_process):
        some = list(islice(served, min(per_process, count - done)))
        if not some:
            break
        all_timed += time_products(programs, target, some)
        save(path, device, all_timed)
        spent = time.monotonic() - start
        print(f"timed {len(all_timed)} products on {device} in {spent:.0f} s", file=sys.stderr)
        if spent > most_seconds:
            break


def without_widening(programs: Programs, timed: Timed) -> Timed:
    """`tune` also times kernels of wider formats, by name. The planner never ranks those against
    its choice, so their times must not move the constants or count as its regret. A strided kernel
    takes only its own element, whatever it adds in."""
    questions = [question(timed.target, timed.product, kernel) for kernel in timed.seconds]
    formats = [each.multiplied_format for each in programs.predict(questions)]
    if "-" in formats:
        refused = questions[formats.index("-")].strip()
        raise ValueError(f"the library now refuses '{refused}'; time the candidates again")
    usual = timed.product.format.replace("c32", "f32").replace("c64", "f64")
    ranked = {"own", usual if formats[0] == "own" else formats[0]}
    kept = compress(timed.seconds.items(), (each in ranked for each in formats))
    return Timed(timed.target, timed.product, dict(kept))


def write_whole(path: Path, text: str) -> None:
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_text(text)
    unfinished.replace(path)


def save(path: Path, device: str, all_timed: list[Timed]) -> None:
    content = TITLE | {"device": device, "products": [asdict(timed) for timed in all_timed]}
    write_whole(path, json.dumps(content, indent=1) + "\n")


def load(path: Path) -> tuple[str, list[Timed]]:
    """The device's name, and its timings."""
    try:
        content = json.loads(path.read_text())
        all_timed = [
            Timed(each["target"], Product(**each["product"]), each["seconds"])
            for each in content["products"]
        ]
        is_sound = all(content[key] == value for key, value in TITLE.items()) and all(
            timed.seconds and all(0 < seconds < math.inf for seconds in timed.seconds.values())
            for timed in all_timed
        )
        if is_sound:
            return str(content["device"]), all_timed
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise ValueError(f"'{path}' is no whole file of timings, of version {TITLE['version']}")
