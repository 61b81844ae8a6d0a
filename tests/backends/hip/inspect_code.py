"""Holds the compiled AMD kernels to what their table declares, and predicts their loops' pace.

Usage: inspect_code.py DECLARED_KERNELS LLVM_OBJDUMP LLVM_READELF LLVM_MCA CODE_OBJECT...

The prediction is the cycles that an iteration's MFMA instructions need over the cycles that
llvm-mca takes for one wave's whole iteration. It is a model's figure, the same on any machine.
"""

import csv
import re
import subprocess
import sys
from pathlib import Path

LEAST_PREDICTED_SHARE = 0.60
SIMDS = 4
REGISTERS_PER_LANE = 512
LDS_BYTES = {"gfx90a": 64 << 10, "gfx942": 64 << 10, "gfx950": 160 << 10}
CLOCKS_PER_MCA_CYCLE = 4

LIST, OBJDUMP, READELF, MCA, *CODE_OBJECTS = sys.argv[1:]


def output_of(*command, given=None):
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def resources_of(code_object):
    """Maps each kernel's symbol to the numbers in its metadata."""
    kernels = {}
    for entry in re.split(r"\n  - ", output_of(READELF, "--notes", code_object)):
        symbol = re.search(r"^    \.name: +(\S+)", entry, re.MULTILINE)
        if symbol:
            kernels[symbol[1]] = {k: int(v) for k, v in re.findall(r"\.(\w+): +(\d+)\n", entry)}
    return kernels


def loop_of(code_object, symbol):
    """The instructions from the target of a backward branch to that branch, around the MFMAs."""
    listing = output_of(OBJDUMP, f"--disassemble-symbols={symbol}", code_object)
    code = [
        (int(address, 16), text.strip(), target)
        for text, address, target in re.findall(
            r"^\t(.*?)// ([0-9A-F]+):[^<\n]*(?:<\S+\+0x(\w+)>)?", listing, re.MULTILINE
        )
    ]
    products = [address for address, text, _ in code if text.startswith("v_mfma")]
    for address, _, target in code:
        first = code[0][0] + int(target or "0", 16)
        if target and products and first <= products[0] and address > products[-1]:
            return [text for at, text, _ in code if first <= at <= address]
    return []


def mca_cycles(architecture, instructions):
    """Of one iteration in the steady state, which the difference of two runs isolates."""

    def total(iterations):
        flags = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={architecture}", f"-iterations={iterations}"]
        report = output_of(MCA, *flags, "-all-views=0", "-summary-view", given=source)
        return int(re.search(r"Total Cycles: +(\d+)", report)[1])

    source = "\n".join(instructions)
    return (total(30) - total(10)) / 20 * CLOCKS_PER_MCA_CYCLE


def predicted_share(kernel, loop):
    architecture, cycles = kernel["architecture"], int(kernel["cycles"])
    products = [text for text in loop if text.startswith("v_mfma")]
    # Where the model lets the instruction run faster than it can, the shortfall is added in full.
    shortfall = max(cycles * len(products) - mca_cycles(architecture, products), 0)
    return cycles * len(products) / (mca_cycles(architecture, loop) + shortfall)


def blocks_that_fit(kernel, used):
    waves_per_simd = REGISTERS_PER_LANE // (-(-used["vgpr_count"] // 8) * 8)
    by_lds = LDS_BYTES[kernel["architecture"]] // max(used["group_segment_fixed_size"], 1)
    return min(waves_per_simd * SIMDS // int(kernel["waves"]), by_lds)


def faults_of_gathering(kernel, code_object, used):
    """Such a loop branches on its operands' layouts, and waits on memory, so it has no pace."""
    listing = output_of(OBJDUMP, f"--disassemble-symbols={kernel['symbol']}", code_object)
    if re.findall(r"v_s?mfma\w+", listing) != [kernel["mnemonic"]] * int(kernel["products"]):
        yield "it does not have the declared instructions"
    if "global_load_dwordx4" not in listing:
        yield "it has no global_load_dwordx4"
    if "flat_" in listing:
        yield "it has flat accesses, which would hold up those to LDS"
    if blocks_that_fit(kernel, used) < int(kernel["per_processor"]):
        yield f"fewer than {kernel['per_processor']} blocks fit a processor"


def faults_of(kernel, code_object, used):
    loop = loop_of(code_object, kernel["symbol"])
    mnemonics = [text.split()[0] for text in loop]
    products = [mnemonic for mnemonic in mnemonics if mnemonic.startswith("v_mfma")]
    if products != [kernel["mnemonic"]] * int(kernel["products"]):
        yield f"its loop has {len(products)} of {set(products)}, not the declared instructions"
        return
    modifiers = {"".join(re.findall(r" \w+:\d+\b", t)) for t in loop if t.startswith("v_mfma")}
    if modifiers != {kernel["modifiers"]}:
        yield f"its instructions have the modifiers {modifiers}"
    for needed in ("buffer_load_dwordx4", "ds_write_b128", "ds_read_b128"):
        if needed not in mnemonics:
            yield f"its loop has no {needed}"
    if sum(mnemonic.startswith(("s_branch", "s_cbranch")) for mnemonic in mnemonics) > 1:
        yield "its loop has a branch inside, which the prediction would not count"
    blocks, share = blocks_that_fit(kernel, used), predicted_share(kernel, loop)
    if blocks < int(kernel["per_processor"]):
        yield f"{blocks} blocks fit a processor, not {kernel['per_processor']}"
    if share < LEAST_PREDICTED_SHARE:
        yield f"its loop is predicted to keep the matrix core only {share:.2f} busy"
    print(
        f"{kernel['architecture']} {kernel['name']:28} {kernel['mnemonic']:29} "
        f"{used['vgpr_count']:3} registers, {blocks} blocks, predicted {share:.2f}"
    )


def main():
    declared = list(csv.DictReader(output_of(LIST).splitlines()))
    faults = []
    for code_object in CODE_OBJECTS:
        architecture, part = Path(code_object).stem.split(".")
        resources = resources_of(code_object)
        for symbol, used in resources.items():
            if used["private_segment_fixed_size"] > 0:
                faults.append(f"{architecture} {symbol} uses scratch memory")
        if part != "mfma":
            continue
        kernels = [kernel for kernel in declared if kernel["architecture"] == architecture]
        if not kernels:
            faults.append(f"the table has no kernel for {architecture}")
        for kernel in kernels:
            check = faults_of_gathering if kernel["loop"] == "gathering" else faults_of
            found = check(kernel, code_object, resources[kernel["symbol"]])
            faults += [f"{architecture} {kernel['name']}: {fault}" for fault in found]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
