"""Holds the compiled AMD kernels to what their table declares, and predicts their pace.

The planner reads those predictions from a table in the source. This fails if the code has become
slower than that says, and `--write` renews it.
"""

import argparse
import csv
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pace
from listing import BRANCHES, Instruction, Kernel, kernels_of, loop_of, output_of

TABLE = Path(__file__).parents[2] / "backends/hip/wave/paces.inc"
HEADING = """\
// Written by `./dev figures`, from the disassembly. Each line has a kernel's name, and the
// predicted cycles of an iteration on K-major operands, of the slowest one on MN-major ones, and of
// the epilogue.
"""
COMPILERS_DIFFER_BY = 1.1
LARGE_TILE = 192 * 256
MOST_L1_SHARE = 0.6

Row = dict[str, str]


@dataclass
class Pace:
    k_major: float = 0
    mn_major: float = 0
    epilogue: float = 0


def blocks_that_fit(row: Row, kernel: Kernel) -> int:
    registers = -(-kernel.resources["vgpr_count"] // 8) * 8
    by_registers = int(row["registers"]) // registers * pace.SIMDS // int(row["waves"])
    return min(
        by_registers, int(row["lds_bytes"]) // max(kernel.resources["group_segment_fixed_size"], 1)
    )


def faults_of(row: Row, kernel: Kernel, code: list[Instruction]) -> Iterator[str]:
    products = [each for each in code if each.is_product]
    # A newer compiler may have an instruction that the disassembler cannot read.
    is_unreadable = not products and kernel.listing.count(".long") >= int(row["products"]) > 0
    if not is_unreadable and [each.mnemonic for each in products] != [row["mnemonic"]] * int(
        row["products"]
    ):
        found = {each.mnemonic for each in products}
        yield f"it has {len(products)} of {found}, not the declared ones"
    modifiers = {"".join(re.findall(r" (?:cbsz|blgp):\d", each.operands)) for each in products}
    if modifiers - {row["modifiers"]}:
        yield f"its instructions have the modifiers {modifiers}"
    if any(each.mnemonic.startswith("flat_") for each in code):
        yield "it has flat accesses, which would hold up those to LDS"
    if blocks_that_fit(row, kernel) < int(row["per_processor"]):
        yield f"fewer than {row['per_processor']} blocks fit a processor"
    # A strided kernel loads single elements, which may have 8 bytes.
    loads = r"(global|buffer)_load_" + (
        "dwordx[24]" if row["part"] == "strided" else "(dwordx4|b128)"
    )
    if not any(re.match(loads, each.mnemonic) for each in code):
        yield "it has no wide loads"


def pace_of(row: Row, kernel: Kernel, code: list[Instruction], faults: list[str]) -> Pace:
    loop = loop_of(code)
    if sum(each.mnemonic.startswith(BRANCHES) for each in loop) != 1:
        faults.append("its loop has a branch inside, which the prediction would not count")
        return Pace()
    block = pace.Block(
        row["architecture"], int(row["waves"]), int(row["per_processor"]), int(row["cycles"])
    )
    cycles = pace.loop_cycles(loop, block)
    after = [each for each in code if each.offset > loop[-1].offset]
    epilogue = pace.epilogue_cycles(after, block, int(row["outputs"]), int(row["output_bytes"]))
    # The shares are those at the matrix cores' full rate.
    least = sum(each.is_product for each in loop) * block.product_cycles * block.waves / pace.SIMDS
    l1 = block.waves * sum(map(pace.l1_bytes, loop)) / pace.L1_BYTES_PER_CYCLE / least
    lds = block.waves * sum(pace.lds_cycles(each, block.architecture) for each in loop) / least
    if int(row["outputs"]) >= LARGE_TILE and l1 > MOST_L1_SHARE:
        faults.append(f"its loop needs {l1:.2f} of the first-level cache's rate")
    print(
        f"{row['name']:34} {row['operands']:24} {kernel.resources['vgpr_count']:3} registers  "
        f"predicted {least / cycles:.3f}  L1 {l1:.2f}  LDS {lds:.2f}  epilogue {epilogue:5.0f}"
    )
    return Pace(cycles, cycles, epilogue)


def inspect(rows: list[Row], kernels: dict[str, Kernel], paces: dict[str, Pace]) -> Iterator[str]:
    for row in rows:
        kernel = kernels[row["symbol"]]
        code = kernel.instructions()
        faults = list(faults_of(row, kernel, code))
        if row["has_pace"] == "1":
            own = pace_of(row, kernel, code, faults)
            first = paces.setdefault(row["name"], own)
            if "MN" in row["operands"]:
                first.mn_major = max(first.mn_major, own.mn_major)
        yield from (f"{row['name']} {row['operands']}: {fault}" for fault in faults)


def slower_than_listed(paces: dict[str, Pace]) -> Iterator[str]:
    listed = dict(re.findall(r'\{"(.+)", (.+)\}', TABLE.read_text()))
    for name, own in paces.items():
        most = [
            COMPILERS_DIFFER_BY * float(text) for text in listed.get(name, "0, 0, 0").split(",")
        ]
        if any(now > then for now, then in zip(vars(own).values(), most, strict=True)):
            yield f"{name} is predicted to be slower than {TABLE.name} says: {own}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("declared", type=Path, help="the program that lists the table's kernels")
    parser.add_argument("tools", type=Path, help="the folder of llvm-objdump and llvm-readelf")
    parser.add_argument("code_objects", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true", help="renew the planner's table")
    arguments = parser.parse_args()
    declared = list(csv.DictReader(output_of(arguments.declared).splitlines()))
    faults = []
    paces: dict[str, Pace] = {}
    for code_object in arguments.code_objects:
        architecture, part = code_object.stem.split(".")
        kernels = kernels_of(code_object, arguments.tools)
        faults += [
            f"{architecture} {symbol} uses {used} bytes of scratch memory"
            for symbol, kernel in kernels.items()
            if (used := kernel.resources["private_segment_fixed_size"]) > 0
        ]
        rows = [
            row for row in declared if (row["architecture"], row["part"]) == (architecture, part)
        ]
        if part == "wave" and not rows:
            faults.append(f"{architecture} has no kernel")
        faults += inspect(rows, kernels, paces)
    if arguments.write:
        if missing := {row["name"] for row in declared if row["has_pace"] == "1"} - set(paces):
            sys.exit(
                f"{TABLE.name} needs every architecture's code, and {min(missing)} is not built"
            )
        lines = [
            f'{{"{name}", {p.k_major:.0f}, {p.mn_major:.0f}, {p.epilogue:.0f}}},\n'
            for name, p in paces.items()
        ]
        TABLE.write_text(HEADING + "".join(lines))
    sys.exit("\n".join([*faults, *slower_than_listed(paces)]) or 0)


if __name__ == "__main__":
    main()
