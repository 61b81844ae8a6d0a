"""Reads the kernels of an AMD code object: their instructions, and the resources that they use."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

PRODUCTS = ("v_mfma", "v_smfmac", "v_wmma")
BRANCHES = ("s_branch", "s_cbranch")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: str
    offset: int  # From the kernel's start.
    target: int | None  # The offset that a branch goes to.

    @property
    def is_product(self) -> bool:
        return self.mnemonic.startswith(PRODUCTS)


@dataclass
class Kernel:
    resources: dict[str, int]
    listing: str

    def instructions(self) -> list[Instruction]:
        found = re.findall(
            r"^\t(\w+)(.*?)// ([0-9A-F]+):[^<\n]*(?:<\S+\+0x(\w+)>)?", self.listing, re.MULTILINE
        )
        start = int(found[0][2], 16)
        return [
            Instruction(name, rest.strip(), int(at, 16) - start, int(to, 16) if to else None)
            for name, rest, at, to in found
        ]


def kernels_of(code_object: Path, tools: Path) -> dict[str, Kernel]:
    """Maps each symbol to its kernel. `tools` is the folder of LLVM's programs."""
    parts = re.split(
        r"^[0-9a-f]+ <(\w+)>:$",
        output_of(tools / "llvm-objdump", "--disassemble", code_object),
        flags=re.MULTILINE,
    )
    listings = dict(zip(parts[1::2], parts[2::2], strict=True))
    kernels = {}
    for entry in re.split(r"\n  - ", output_of(tools / "llvm-readelf", "--notes", code_object)):
        if symbol := re.search(r"^    \.name: +(\S+)", entry, re.MULTILINE):
            numbers = {key: int(value) for key, value in re.findall(r"\.(\w+): +(\d+)\n", entry)}
            kernels[symbol[1]] = Kernel(numbers, listings[symbol[1]])
    return kernels


def loop_of(code: list[Instruction]) -> list[Instruction]:
    """The shortest loop with matrix instructions, from the target of its branch to that branch."""
    loops = [
        [other for other in code if each.target <= other.offset <= each.offset]
        for each in code
        if each.target is not None
    ]
    return min((run for run in loops if any(each.is_product for each in run)), key=len, default=[])


def blocks_of(code: list[Instruction]) -> list[list[Instruction]]:
    """The runs of instructions that no branch enters or leaves."""
    targets = {each.target for each in code}
    blocks: list[list[Instruction]] = [[]]
    for each in code:
        if each.offset in targets:
            blocks.append([])
        blocks[-1].append(each)
        if each.mnemonic.startswith(BRANCHES):
            blocks.append([])
    return blocks
