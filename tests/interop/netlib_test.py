"""Netlib's level-3 testers, with every GEMM forced through polygemm.

NETLIB_TESTERS names the folder that holds Debian's blas/ and blas64/.
"""

import os
import sysconfig
from pathlib import Path

from preloaded import PreloadedTest, main

ROOT = Path(os.environ.get("NETLIB_TESTERS", f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"))


class Netlib(PreloadedTest):
    def output_of(self, library, program, settings):
        folder = ROOT / library
        if not (folder / program).exists() or not (folder / f"lib{library}.so.3").exists():
            self.skipTest(f"needs lib{library}-test and the reference BLAS")
        # The testers need the reference BLAS for their other routines, and for its variables.
        environment = {**self.settings(library), "LD_LIBRARY_PATH": str(folder)}
        result = self.run_program([folder / program], environment, (folder / settings).read_text())
        self.assert_all_taken(least_calls=10000)
        return result.stdout

    def check(self, library):
        for letter in "sdcz":
            with self.subTest(letter):
                self.output_of(library, f"xblat3{letter}", f"{letter}blat3.in")
                summary = (self.folder / f"{letter}blat3.out").read_text()
                self.assertRegex(summary, f"{letter.upper()}GEMM +PASSED THE TESTS OF ERROR-EXITS")
                self.assertRegex(summary, f"{letter.upper()}GEMM +PASSED THE COMPUTATIONAL")
                self.assertNotRegex(summary, "FAIL|FATAL|SUSPECT")

                summary = self.output_of(library, f"x{letter}cblat3", f"{letter}in3")
                for part in ("TESTS OF ERROR-EXITS", "COLUMN-MAJOR", "ROW-MAJOR"):
                    self.assertRegex(summary, f"cblas_{letter}gemm +PASSED THE {part}")
                self.assertNotRegex(summary, "FAIL|FATAL|SUSPECT|XERBLA WAS CALLED")

    def test_with_32_bit_integers(self):
        self.check("blas")

    def test_with_64_bit_integers(self):
        self.check("blas64")


if __name__ == "__main__":
    main()
