"""Compiles the CUDA sources and the cuda backend's host code with a toolkit's front end alone.

That finds the C++ and the runtime's functions that an older toolkit lacks, in a small part of the
time of a build. It generates no code, so it says nothing of registers, spills or PTX instructions.
The commands are CMake's own, so that each source has the definitions that a build gives it.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
# Between them these take every branch on __CUDA_ARCH__ that a toolkit before 12.9 can compile.
ARCHITECTURES = "70;75;80;89;90"


def configure(nvcc: Path, build: Path) -> list[list[str]]:
    """Returns the command of each object of the project."""
    options = {
        "CMAKE_CUDA_COMPILER": nvcc,
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        "POLYGEMM_CUDA_ARCHITECTURES": ARCHITECTURES,
        "POLYGEMM_WERROR": "ON",
        **{f"POLYGEMM_{part}": "OFF" for part in ("HIP", "EMULATOR", "CLI", "PYTHON_MODULE")},
    }
    flags = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(
        ["cmake", "-S", SOURCE, "-B", build, "-G", "Ninja", "--log-level=WARNING", *flags],
        check=True,
    )
    entries = json.loads((build / "compile_commands.json").read_text())
    return [shlex.split(entry["command"]) for entry in entries]


def source_of(command: list[str]) -> Path:
    return Path(command[command.index("-c") + 1])


def is_checked(source: Path) -> bool:
    """The tables of kernels are compiled into the library, which never sees a toolkit."""
    if source.suffix == ".cu" or source == SOURCE / "verify/cuda_machine.cpp":
        return True
    return source.is_relative_to(SOURCE / "backends/cuda") and source.name != "descriptors.cpp"


def front_end_of(command: list[str]) -> list[str]:
    """A CUDA source keeps its oldest and newest architectures, which take opposite branches."""
    source = source_of(command)
    words = [word for word in command[: command.index("-o")] if word not in ("-c", str(source))]
    if source.suffix != ".cu":
        return [*words, "-fsyntax-only", str(source)]
    named = re.findall(r"-gencode=arch=(\w+)", " ".join(words))
    return [
        *(word for word in words if not word.startswith("-gencode=")),
        *(f"-gencode=arch={name},code={name}" for name in sorted({min(named), max(named)})),
        *("-fdevice-syntax-only", "-Xcompiler=-fsyntax-only", "-o", os.devnull, "-c", str(source)),
    ]


def compiles(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(shlex.join(command), result.stdout + result.stderr, sep="\n", file=sys.stderr)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nvcc", type=Path)
    parser.add_argument("build", type=Path, help="a folder of its own, for CMake")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    commands = configure(arguments.nvcc.absolute(), arguments.build)
    checked = [front_end_of(command) for command in commands if is_checked(source_of(command))]
    if not any(command[-1].endswith(".cu") for command in checked):
        sys.exit(f"CMake leaves the cuda backend out with {arguments.nvcc}")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        compiled = sum(pool.map(compiles, checked))
    print(f"{compiled} of {len(checked)} compilations pass with {arguments.nvcc}")
    sys.exit(0 if compiled == len(checked) else 1)


if __name__ == "__main__":
    main()
