"""Runs clang-tidy on each C++ source of a build, alone, and parses shared system headers once.

Parsing the system's headers is a large part of a source's time. So sources that include the same
ones are grouped, and those headers become a Clang module, which clang-tidy itself builds and keeps.
A source is given only headers that it includes anyway, so a missing include is still an error.
"""

import argparse
import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# A module costs as much as it saves two or three sources.
LEAST_GROUP = 6
# Every other header takes much less time to parse than these, or is included by few sources.
COSTS = {
    **dict.fromkeys(["Kokkos_Core.hpp", "gmock/gmock.h", "gtest/gtest.h", "nlohmann/json.hpp"], 8),
    **dict.fromkeys(["fmt/format.h", "filesystem", "regex", "chrono", "complex", "random"], 3),
    **dict.fromkeys(["algorithm", "functional", "memory", "string", "cmath", "vector"], 2),
}
# No system header reads these macros, so one module serves every target.
OWN_MACRO = re.compile(r"-D(POLYGEMM_\w+|\w+_EXPORTS|__HIP_PLATFORM_AMD__)\b")


@dataclass(frozen=True)
class Source:
    path: Path
    headers: frozenset[str]
    own_macros: frozenset[str]


def unconditional_includes(path: Path) -> Iterator[str]:
    depth = 0
    for directive, rest in re.findall(r"^#\s*(if|endif|include)(.*)", path.read_text(), re.M):
        depth += {"if": 1, "endif": -1}.get(directive, 0)
        if directive == "include" and depth == 0 and (named := re.match(r' [<"](.*?)[>"]', rest)):
            yield named[1]


@functools.cache
def system_headers(path: Path) -> frozenset[str]:
    """Those of C++ libraries that the file includes, itself or through the project's headers."""
    found: set[str] = set()
    for name in unconditional_includes(path):
        own = [
            top / name for top in (ROOT, ROOT / "include", path.parent) if (top / name).is_file()
        ]
        if own:
            found |= system_headers(own[0])
        elif name in COSTS or "." not in name:
            found.add(name)
    return frozenset(found)


def headers_to_share(path: Path) -> frozenset[str]:
    """A source's own header comes first, and must not be helped by what the source includes."""
    own_header = path.with_suffix(".hpp")
    return system_headers(path) & system_headers(own_header if own_header.exists() else path)


def read_sources(build: Path) -> list[list[Source]]:
    """Returns a list for each set of options, since Clang builds a module again for each."""
    by_options: dict[tuple[str, ...], list[Source]] = defaultdict(list)
    entries = json.loads((build / "compile_commands.json").read_text())
    for file, command in {entry["file"]: entry["command"] for entry in entries}.items():
        if not file.endswith(".cpp") or "/nanobind/" in file:
            continue
        words = shlex.split(command)
        macros = frozenset(own[1] for word in words if (own := OWN_MACRO.match(word)))
        options = [
            word for word in words if re.match("-[DOfm]", word) and not OWN_MACRO.match(word)
        ]
        by_options[tuple(options)].append(Source(Path(file), headers_to_share(Path(file)), macros))
    return list(by_options.values())


def groups_of(sources: list[Source]) -> Iterator[list[Source]]:
    """Splits off the users of whichever header saves most, while there are enough of them."""
    users = Counter(header for source in sources for header in sorted(source.headers))
    savings = {
        header: count * COSTS.get(header, 0)
        for header, count in users.items()
        if LEAST_GROUP <= count < len(sources) and header in COSTS
    }
    if not savings:
        yield sources
        return
    best = max(savings, key=lambda header: savings[header])
    yield from groups_of([source for source in sources if best in source.headers])
    yield from groups_of([source for source in sources if best not in source.headers])


def write_module(group: list[Source], folder: Path) -> list[str]:
    """Returns the compiler's options that load it, or none if it would not pay."""
    shared = frozenset.intersection(*(source.headers for source in group))
    if len(group) < LEAST_GROUP // 2 or shared.isdisjoint(COSTS):
        return []
    folder.mkdir()
    (folder / "shared.hpp").write_text("".join(f"#include <{name}>\n" for name in sorted(shared)))
    (folder / "map").write_text('module shared [system] { header "shared.hpp" export * }\n')
    macros = sorted(frozenset.union(*(source.own_macros for source in group)))
    return [
        *("-fmodules", "-fno-implicit-module-maps", f"-fmodule-map-file={folder}/map"),
        *(f"-fmodules-cache-path={folder}", "-include", f"{folder}/shared.hpp"),
        *(f"-fmodules-ignore-macro={macro}" for macro in macros),
    ]


def passes(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", file=sys.stderr)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="clang-tidy, and options for it")
    arguments = parser.parse_args()
    groups = [group for sources in read_sources(arguments.build) for group in groups_of(sources)]
    tidy = [*arguments.command, "-p", str(arguments.build), "--quiet"]
    with tempfile.TemporaryDirectory() as modules, ThreadPoolExecutor(arguments.jobs) as pool:
        turns = []
        for index, group in enumerate(groups):
            options = write_module(group, Path(modules, str(index)))
            extras = [f"--extra-arg={option}" for option in options]
            turns += [(turn, [*tidy, *extras, str(own.path)]) for turn, own in enumerate(group)]
        # The groups take turns, so that no source waits while another builds its module.
        passed = sum(pool.map(passes, [command for _, command in sorted(turns)]))
    print(f"{passed} of {len(turns)} sources pass clang-tidy")
    sys.exit(0 if 0 < passed == len(turns) else 1)


if __name__ == "__main__":
    main()
