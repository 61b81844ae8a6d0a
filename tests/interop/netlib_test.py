"""Netlib's level-3 testers and LAPACK's linear-equation tests, with every call taken.

NETLIB_TESTERS names the folder that holds Debian's blas/, blas64/ and lapack/.
"""

import itertools
import os
import sysconfig
from pathlib import Path

from preloaded import PreloadedTest, main

ROOT = Path(os.environ.get("NETLIB_TESTERS", f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"))


class Netlib(PreloadedTest):
    def routines(self):
        return {row["routine"] for row in self.rows()}

    def output_of(self, library, program, settings):
        folder = ROOT / library
        if not (folder / program).exists() or not (folder / f"lib{library}.so.3").exists():
            self.skipTest(f"needs lib{library}-test and the reference BLAS")
        # The testers need the reference BLAS for their other routines, and for its variables.
        environment = {**self.settings(library), "LD_LIBRARY_PATH": str(folder)}
        result = self.run_program([folder / program], environment, (folder / settings).read_text())
        self.assert_all_taken(least_calls=10000)
        self.assertEqual(len(self.routines()), 6 if settings[0] in "sd" else 9)
        return result.stdout

    def check(self, library):
        for letter in "sdcz":
            with self.subTest(letter):
                self.output_of(library, f"xblat3{letter}", f"{letter}blat3.in")
                summary = (self.folder / f"{letter}blat3.out").read_text()
                for routine in map(str.upper, self.routines()):
                    self.assertRegex(summary, f"{routine} +PASSED THE TESTS OF ERROR-EXITS")
                    self.assertRegex(summary, f"{routine} +PASSED THE COMPUTATIONAL")
                self.assertNotRegex(summary, "FAIL|FATAL|SUSPECT")

                summary = self.output_of(library, f"x{letter}cblat3", f"{letter}in3")
                for part in ("TESTS OF ERROR-EXITS", "COLUMN-MAJOR", "ROW-MAJOR"):
                    for routine in self.routines():
                        self.assertRegex(summary, f"cblas_{routine} +PASSED THE {part}")
                self.assertNotRegex(summary, "FAIL|FATAL|SUSPECT|XERBLA WAS CALLED")

    def test_with_32_bit_integers(self):
        self.check("blas")

    def test_with_64_bit_integers(self):
        self.check("blas64")

    def test_lu_and_cholesky(self):
        folder = ROOT / "lapack"
        if not (folder / "xlintstd").exists() or not (folder / "liblapack.so.3").exists():
            self.skipTest("needs liblapack-test and the reference LAPACK")
        environment = {**self.settings(), "LD_LIBRARY_PATH": f"{folder}:{ROOT / 'blas'}"}
        for letter in "sdcz":
            with self.subTest(letter):
                # The sizes come first, and then a line for each kind of matrix.
                lines = (folder / f"{letter}test.in").read_text().splitlines(keepends=True)
                paths = [letter.upper() + kind for kind in ("GE", "PO")]
                given = "".join(lines[:16] + [line for line in lines if line[:3] in paths])
                summary = self.run_program([folder / f"xlintst{letter}"], environment, given).stdout
                for path, part in itertools.product(paths, ("routines", "drivers")):
                    self.assertRegex(summary, f"{path} {part} +passed the tests of the error exits")
                    self.assertRegex(summary, f"All tests for {path} {part} +passed the threshold")
                self.assert_all_taken(least_calls=10000)
                for stem in ("getrf", "getrs", "gesv", "potrf", "potrs", "posv"):
                    self.assertIn(letter + stem, self.routines())


if __name__ == "__main__":
    main()
