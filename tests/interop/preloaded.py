"""Runs programs with the drop-in BLAS preloaded, and reads its report.

POLYGEMM_LIBRARIES names the folder of the libraries, and POLYGEMM_MOCK the stand-in for HIP's
runtime, if there is one.
"""

import csv
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LIBRARIES = Path(os.environ["POLYGEMM_LIBRARIES"]).resolve()
# The flags that link a program to the drop-in, and to no other BLAS.
LINKED = (LIBRARIES / "libpolygemm_blas.so", f"-Wl,-rpath,{LIBRARIES}")
MOCK = os.environ.get("POLYGEMM_MOCK", "")
HAS_GPU = Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()
# Where a call that is taken runs, as the report starts to spell it.
OURS = ("cuda", "hip") if HAS_GPU else ("cpu",)


def compile_c(test, source, *flags):
    """Returns a program or library that lasts as long as the test's class."""
    folder = tempfile.TemporaryDirectory()
    test.addClassCleanup(folder.cleanup)
    made = Path(folder.name) / Path(folder.name).name
    subprocess.run(
        ["cc", "-xc", "-", "-xnone", *flags, "-o", made], input=source.encode(), check=True
    )
    return made


class PreloadedTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.report = self.folder / "report.csv"

    def settings(self, library="blas", mock=None, **more):
        """Keywords are variables without their POLYGEMM_, and None unsets one."""
        preloaded = str(LIBRARIES / f"libpolygemm_{library}.so")
        if mock:
            if not MOCK or HAS_GPU:
                self.skipTest("needs the stand-in for HIP, on a machine without a GPU")
            preloaded += f" {MOCK}"
        chosen = {"REPORT": self.report, "BLAS_THRESHOLD": 0, "MOCK_HIP": mock, **more}
        named = {f"POLYGEMM_{k}": str(v) for k, v in chosen.items() if v is not None}
        return {"LD_PRELOAD": preloaded, **named}

    def run_program(self, command, environment, given=None, status=0):
        self.report.unlink(missing_ok=True)
        result = subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env={**os.environ, **environment},
            input=given,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stdout[-3000:] + result.stderr[-3000:])
        return result

    def rows(self):
        lines = self.report.read_text().splitlines()
        self.assertEqual(lines[0], "# polygemm BLAS report, version 2")
        return list(csv.DictReader(line for line in lines if not line.startswith("#")))

    def places(self):
        return {row["ran_on"] for row in self.rows()}

    def assert_all_taken(self, least_calls):
        self.assertGreaterEqual(sum(int(row["calls"]) for row in self.rows()), least_calls)
        notes = [line for line in self.report.read_text().splitlines() if line.startswith("# rank")]
        for place in self.places():
            self.assertTrue(place.startswith(OURS) and "+" not in place, (place, notes))


def main():
    """Exits with 77 if every test was skipped."""
    result = unittest.main(exit=False).result
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(77 if len(result.skipped) >= result.testsRun else 0)
