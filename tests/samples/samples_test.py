"""The manual's samples compile, those in Python run, its links hold and its figures add up.

CXX_COMMAND is the C++ compiler with its flags for Kokkos.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def samples_in(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    samples = [sample for page in PAGES for sample in pattern.findall(page.read_text())]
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


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_in(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_in(page):
    """Those to the project's own files, each as a path and an anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


class Links(unittest.TestCase):
    def test_every_link_has_its_file_and_heading(self):
        broken = [
            f"{page.name}: {path.name}#{anchor}"
            for page in PAGES
            for path, anchor in links_in(page)
            if not path.exists() or (anchor and anchor not in anchors_in(path))
        ]
        self.assertFalse(broken, "\n".join(broken))

    def test_the_readme_links_to_every_page(self):
        linked = {path for path, _ in links_in(ROOT / "README.md")}
        self.assertEqual(set(ROOT.glob("docs/*.md")) - linked, set())


class Figures(unittest.TestCase):
    """The tables that tools/figures.py makes from results whose summary is known."""

    def setUp(self):
        sys.path.insert(0, str(ROOT / "tools"))
        self.addCleanup(sys.path.pop, 0)
        self.figures = importlib.import_module("figures")

    def run_of(self, name, cases):
        common = {"group": "large", "m": 64, "n": 64, "k": 64, "format": "f32", "peer_tflops": 10}
        facts = {
            "device": "Card",
            "backend": "cuda",
            "library": "1.0",
            "date": "2030-01-01",
            "peer_libraries": "cuBLAS 130201",
            "rows": [common | case for case in cases],
        }
        return self.figures.Run(Path(name), facts)

    def test_a_group_is_one_line_and_a_wrong_result_is_left_out_but_counted(self):
        rates = [2.5, 5, *[10] * 17, 80]
        cases = [{"tflops": rate} for rate in rates] + [{"tflops": 1000, "checked": False}]
        page = self.figures.measured_sections([self.run_of("card-drawn.json", cases)])
        self.assertIn("| large | `f32` | 20 | 2.5–80 | 1.00 | 0.50 | 0.25 |", page)
        self.assertRegex(page, r"left\sout:\s1\.")

    def test_the_files_of_one_device_share_a_section_but_no_mean(self):
        family = {"data": "stencil", "tflops": 5, "worst_error": 2e-7, "peer_worst_error": 3e-7}
        runs = [
            self.run_of("card-data.json", [family, {"data": "normal", "tflops": 30}]),
            self.run_of("card.json", [{"tflops": 20}]),
        ]
        page = self.figures.measured_sections(runs)
        self.assertEqual(page.count("## Card"), 1)
        self.assertIn("| large | `f32` | 1 | 20 | 2.00 | 2.00 | 2.00 |", page)
        self.assertIn("| stencil | 0.50 | 2.0e-07 | 3.0e-07 |", page)
        readme = self.figures.with_headlines(self.figures.START + self.figures.END, runs)
        self.assertIn("cuBLAS 13.2.1", readme)
        self.assertIn("ratios of 0.50–3.00, and 1 of them reach", " ".join(readme.split()))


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
            integer :: p, status, ipiv(9), info
            type(polygemm_context) :: context"""
        command = ["gfortran", ROOT / "interop/fortran/polygemm.F90"]
        self.assert_compiles(command, "samples.f90", f"{use}\n{names}\n{calls}end\n")


@unittest.skipUnless(importlib.util.find_spec("polygemm"), "needs the Python module")
class Python(unittest.TestCase):
    def setUp(self):
        self.products, self.groups, self.codes, self.models = samples_in("python")
        self.pg = importlib.import_module("polygemm")
        self.ones = np.ones((32, 32), np.float32)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))

    def names_after(self, sample, **names):
        names["pg"] = self.pg
        exec(sample, names)  # noqa: S102
        return names

    def test_products(self):
        arrays = {name: self.ones.copy() for name in ("a", "b", "c", "x", "weights")}
        names = self.names_after(self.products, bias=self.ones[0], **arrays)
        np.testing.assert_array_equal(names["c"], -31)
        np.testing.assert_allclose(names["z"], 1 / 1025, atol=1e-5)

    def test_groups(self):
        arrays = dict.fromkeys(("a0", "a1", "b0", "b1", "tokens"), self.ones)
        experts = np.stack([self.ones, 2 * self.ones])
        names = self.names_after(self.groups, experts=experts, offsets=np.array([2, 32]), **arrays)
        np.testing.assert_array_equal(names["ds"], 32)
        np.testing.assert_array_equal(names["y"][:3, 0], [32, 32, 64])

    def test_codes(self):
        ones, twos = np.full((4, 16), 0x22, np.uint8), np.full((4, 1), 128, np.uint8)
        names = self.names_after(self.codes, codes=ones, scales=twos)
        np.testing.assert_array_equal(self.pg.gemm(self.ones, names["w"].T), 64)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_models(self):
        torch = importlib.import_module("torch")
        self.pg.save("model.safetensors", self.pg.quantize(self.ones, "mxfp4"), "up.weight")
        model = torch.nn.Sequential(torch.nn.Linear(32, 32))
        block = torch.nn.ModuleDict({name: torch.nn.Linear(32, 32) for name in ("gate", "up")})
        other = torch.nn.Sequential(block)
        names = self.names_after(self.models, bias=torch.ones(32), model=model, other=other)
        self.assertIsInstance(model[0], self.pg.nn.Linear)
        self.assertIsInstance(block["up"], self.pg.nn.Linear)
        self.assertIs(type(block["gate"]), torch.nn.Linear)
        np.testing.assert_array_equal(names["layer"](torch.ones(1, 32)).detach(), 33)


if __name__ == "__main__":
    unittest.main()
