"""Finds the instruction that each NVIDIA kernel declares in its disassembly.

Usage: inspect_code.py DECLARED_KERNELS CUOBJDUMP MODULE BUILT_SMS PORTABLE_SMS
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LIST, CUOBJDUMP, MODULE = sys.argv[1:4]
BUILT, PORTABLE = ({int(sm) for sm in listed.split(";") if sm} for listed in sys.argv[4:6])

TCGEN05 = {"f16": "H", "tf32": "H", "i8": "I", "f8f6f4": "Q", "mxf8f6f4": "Q", "mxf4": "O"}


def tcgen05_code(instruction):
    kind = re.search(r"kind::(\w+)", instruction)[1]
    scales = r".*tmem\[\w+\], idesc\[\w+\], tmem" if "block_scale" in instruction else ""
    four = r"\.(4X|BLOCK16)" if kind == "mxf4nvf4" else ""
    return rf"UTC{TCGEN05.get(kind, 'O')}MMA{four}{scales}"


def wgmma_code(instruction, a):
    n, k = re.search(r"m64n(\d+)k(\d+)", instruction).groups()
    unit = "I" if a in ("s8", "u8") else "Q" if a.startswith("e") else "H"
    sparse = r"\.SP" if ".sp." in instruction else ""
    wide = {"bf16": r"\.F32\.BF16", "tf32": r"\.F32\.TF32"}.get(a, "")
    return rf"{unit}GMMA{sparse}\.64x{n}x{k}{wide}"


def mma_code(instruction, a, b, sm):
    shape = "".join(re.search(r"m(\d+)n(\d+)k(\d+)", instruction).groups())
    types = rf"\.{a.upper()}\.{b.upper()}"
    if "wmma" in instruction:
        return r"HMMA\.\d+\.F32" if a == "f16" else rf"IMMA\.\d+{types}"
    if ".f64" in instruction:
        return "DMMA"
    if a == "b1":
        # Hopper makes an XOR of two ANDs.
        return rf"BMMA\.\d+\.{'XOR' if '.xor' in instruction and sm < 90 else 'AND'}\.POPC"
    if a == "s4":
        return rf"IMMA\.{shape}{types}" if sm < 90 else "IMMA"
    sparse = r"\.SP" if ".sp:" in instruction else ""
    if a in ("s8", "u8"):
        return rf"IMMA{sparse}\.{shape}{types}"
    if a.startswith("e") and sm not in (89, 120):
        return r"HMMA\.16816\.F32"
    if a.startswith("e"):
        unit = "O" if "kind::mxf4" in instruction else "Q"
        scaled = r"\.SF" if "block_scale" in instruction else ""
        return rf"{unit}MMA{sparse}{scaled}\.{shape}\.F32{types}"
    wide = " " if a == "f16" else rf"\.{a.upper()}"
    return rf"HMMA{sparse}\.{shape}\.F32{wide}"


def code_of(kernel, sm):
    """A pattern for the machine's instruction."""
    instruction, a, b = kernel["instruction"], kernel["a"], kernel["b"]
    if kernel["name"].startswith(("skinny", "wgmma-weights")):
        a = b = "bf16"  # The weights are widened in registers.
    if instruction.startswith("fma"):
        return "DFMA" if "f64" in instruction else "FFMA"
    if instruction.startswith("tcgen05"):
        return tcgen05_code(instruction)
    if instruction.startswith("wgmma"):
        return wgmma_code(instruction, a)
    return mma_code(instruction, a, b, sm)


def cuobjdump(*arguments, folder=None):
    tools = f"{Path(CUOBJDUMP).parent}:{os.environ['PATH']}"
    with subprocess.Popen(
        [CUOBJDUMP, *arguments], stdout=subprocess.PIPE, text=True, env={"PATH": tools}, cwd=folder
    ) as dump:
        yield from dump.stdout
    if dump.returncode != 0:
        sys.exit(f"cuobjdump {arguments} failed")


def products_in(listing, architecture):
    """Maps the architecture and a symbol to the lines that multiply."""
    found, lines = {}, set()
    for line in listing:
        if "MMA" in line or "FMA" in line or "mma." in line or "fma." in line:
            lines.add(line)
        elif ("Function :" in line or ".entry" in line) and (
            symbol := re.match(r"\s*(?:Function :|(?:\.\w+ )*\.entry) (\w+)", line)
        ):
            lines = found.setdefault((architecture, symbol[1]), set())
    return found


def stale_moves_in(listing):
    """ptxas 13.0 has guarded a move to a uniform register by the carry of an earlier addition."""
    carries = set()
    for line in listing:
        if (move := re.search(r"@!?(P\d) R2UR ", line)) and move[1] in carries:
            yield line.strip()
        elif written := re.search(r"\*/\s+(?:@\S+ )?(\S+) (?:\w+, )?(P\d),", line):
            (carries.add if written[1] == "IADD3" else carries.discard)(written[2])


def all_products(faults):
    """The passes are left out. They declare no instruction, and are a third of the code."""
    found = products_in(cuobjdump("-ptx", MODULE), "ptx")
    with tempfile.TemporaryDirectory() as folder:
        list(cuobjdump("-xelf", "all", MODULE, folder=folder))
        for cubin in Path(folder).iterdir():
            content = cubin.read_bytes()
            if b"pass_entry" not in content:
                architecture = re.search(r"sm_(\d+)", cubin.name)[1]
                listing = list(cuobjdump("-sass", cubin))
                found |= products_in(listing, architecture)
                if b"groups_kernel" in content:
                    faults += [f"a stale predicate in {each}" for each in stale_moves_in(listing)]
    return found


def main():
    declared = subprocess.run([LIST], capture_output=True, text=True, check=True).stdout
    faults, checked = [], dict.fromkeys(sorted(BUILT), 0)
    products = all_products(faults)
    for kernel in csv.DictReader(declared.splitlines()):
        is_ptx = kernel["architecture"] == "ptx"
        sm = 0 if is_ptx else int(kernel["architecture"].removeprefix("sm_"))
        is_own = "kind::" in kernel["instruction"]
        if not (max(BUILT, default=90) >= 90 if is_ptx else sm in (BUILT if is_own else PORTABLE)):
            continue
        # Code runs on the later minor versions too.
        serving = {"ptx"} if is_ptx else {str(own) for own in range(sm // 10 * 10, sm + 1)}
        code = [
            lines
            for (architecture, symbol), lines in products.items()
            if architecture in serving and re.search(kernel["symbol"], symbol)
        ]
        wanted = (
            re.escape(kernel["instruction"].format(**kernel)) if is_ptx else code_of(kernel, sm)
        )
        if not code or not all(any(re.search(wanted, line) for line in lines) for lines in code):
            faults.append(f"{kernel['name']} of {kernel['a']} and {kernel['b']} has no {wanted}")
        checked[sm or "ptx"] = checked.get(sm or "ptx", 0) + 1
    print("Kernels checked:", checked)
    faults += [f"sm_{sm} has no kernel" for sm, count in checked.items() if count == 0]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
