"""The Fortran module, compiled as its users compile it. POLYGEMM_LIBRARY names the library."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCES = [HERE.parents[1] / "interop/fortran/polygemm.F90", HERE / "fortran_routines.f90"]


class Routines(unittest.TestCase):
    def check(self, *flags):
        library = Path(os.environ["POLYGEMM_LIBRARY"])
        linking = [library, f"-Wl,-rpath,{library.parent}", "-o", "program"]
        with tempfile.TemporaryDirectory() as folder:

            def run(*command):
                return subprocess.run(
                    command, cwd=folder, capture_output=True, text=True, check=False
                )

            built = run("gfortran", "-std=f2008", *flags, *SOURCES, *linking)
            self.assertEqual(built.returncode, 0, built.stderr)
            result = run("./program")
            self.assertEqual(result.stdout, "passed\n", result.stderr)
            stopped = run("./program", "unguarded")
            self.assertEqual(stopped.returncode, 2)
            self.assertIn("polygemm: getrf found that A is singular: its pivot 2", stopped.stderr)

    def test_with_the_usual_integers(self):
        self.check("-fcheck=bounds,pointer")

    def test_with_integers_of_8_bytes(self):
        self.check("-fdefault-integer-8")


if __name__ == "__main__":
    if not shutil.which("gfortran"):
        print("skipped: there is no gfortran")
        sys.exit(77)
    unittest.main()
