"""The manual's samples compile, and those in Python run.

CXX_COMMAND is the C++ compiler with its flags for Kokkos.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def samples_in(language):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    samples = [sample for page in pages for sample in pattern.findall(page.read_text())]
    assert samples
    return samples


def as_functions(language, parameters):
    text = ""
    for index, sample in enumerate(samples_in(language)):
        includes = "".join(re.findall(r"^#include.*\n", sample, re.MULTILINE))
        text += (
            f"{includes}void sample_{index}({parameters}) {{\n{sample.replace(includes, '')}}}\n"
        )
    return text


class Samples(unittest.TestCase):
    def assert_compiles(self, command, name, text):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text(text)
            result = subprocess.run(
                [*command, "-fsyntax-only", f"-I{ROOT / 'include'}", name],
                cwd=folder,
                capture_output=True,
                text=True,
                check=False,
            )
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_cpp(self):
        command = [*shlex.split(os.environ["CXX_COMMAND"]), "-include", HERE / "names.hpp"]
        self.assert_compiles(command, "samples.cpp", as_functions("cpp", ""))

    def test_the_tutorial_shows_its_example_whole(self):
        self.assertEqual(samples_in(r"c\+\+"), [(ROOT / "examples/first_product.cpp").read_text()])

    def test_c(self):
        parameters = "double* x, double* y, double* z, int m, int n, int k, int lda, void* stream"
        text = "#include <stdio.h>\n" + as_functions("c", parameters)
        self.assert_compiles(["cc", "-Wall", "-Werror"], "samples.c", text)

    @unittest.skipUnless(shutil.which("gfortran"), "needs gfortran")
    def test_fortran(self):
        (sample,) = samples_in("fortran")
        use, calls = sample.split("\n", 1)
        names = """implicit none
            double precision :: a(9, 9)
            complex(kind(1d0)) :: one, zero, x(2, 2), y(2, 2), z(2, 2)
            integer :: p, status
            type(polygemm_context) :: context"""
        command = ["gfortran", ROOT / "interop/fortran/polygemm.F90"]
        self.assert_compiles(command, "samples.f90", f"{use}\n{names}\n{calls}end\n")

    @unittest.skipUnless(importlib.util.find_spec("polygemm"), "needs the Python module")
    def test_python(self):
        names = {name: np.ones((32, 32), np.float32) for name in ("a", "b", "c", "x", "weights")}
        (sample,) = samples_in("python")
        names["bias"] = np.ones(32, np.float32)
        exec(sample, names)  # noqa: S102
        np.testing.assert_array_equal(names["c"], -31)


if __name__ == "__main__":
    unittest.main()
