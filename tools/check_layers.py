"""Checks the includes of the library against its layers. Run it from the repository's root."""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

Includes = dict[str, list[str]]

# Each folder of core/ may include only those before it.
LAYERS = ["base", "steps", "operands", "targets", "runtime", "convert", "select", "routes", "api"]
LAYERS_FOR_BACKENDS = LAYERS[:4]
# The registry lists every backend, and the other two are shared by all.
SHARED_BY_BACKENDS = ("backends/common/", "backends/descriptors.hpp")
REGISTRY = "backends/registry.cpp"
KERNELS = re.compile(r"backends/.*(kernels\.cu|/kernel\.hpp|(wave|skinny|strided)_kernels\.cpp)$")
STEP_HEADERS = re.compile(r"core/steps/(\w+_steps\.hpp|backend\.hpp|sweeps/)")


def read_includes() -> Includes:
    listed = subprocess.check_output(["git", "ls-files", "include", "core", "backends"], text=True)
    sources = [path for path in listed.split() if re.search(r"\.(h|.pp|cu|cuh|hip)$", path)]
    pattern = re.compile(r'^#include "((?:core|backends)/.*)"', re.MULTILINE)
    return {path: pattern.findall(Path(path).read_text()) for path in sources}


def is_allowed(source: str, header: str) -> bool:
    (top, folder, *_), (header_top, header_folder, *_) = source.split("/"), header.split("/")
    if top == "core":
        return header_top == "core" and header_folder in LAYERS[: LAYERS.index(folder) + 1]
    if top == "backends" and header_top == "core":
        return header_folder in LAYERS_FOR_BACKENDS
    if top == "backends":
        return (
            folder == header_folder or header.startswith(SHARED_BY_BACKENDS) or source == REGISTRY
        )
    return False


def reached_from(source: str, includes: Includes) -> set[str]:
    reached: set[str] = set()
    waiting = [source]
    while waiting:
        new = set(includes.get(waiting.pop(), [])) - reached
        reached |= new
        waiting += new
    return reached


def faults_of(includes: Includes) -> Iterator[str]:
    # A source and its header count as one component.
    components: dict[Path, set[Path]] = {}
    for source, headers in includes.items():
        yield from (f"{source} may not include {h}" for h in headers if not is_allowed(source, h))
        if source.startswith("core/"):
            own = Path(source).with_suffix("")
            others = {Path(header).with_suffix("") for header in headers} - {own}
            components.setdefault(own, set()).update(others)
        if KERNELS.match(source):
            for header in sorted(filter(STEP_HEADERS.match, reached_from(source, includes))):
                yield f"{source} reaches {header}, so a new step would compile its kernels again"
    try:
        graphlib.TopologicalSorter(components).prepare()
    except graphlib.CycleError as error:
        yield "these include each other in a cycle: " + ", ".join(map(str, error.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(faults_of(read_includes())) or None)
