"""The Spack recipe, read by a stand-in that only records its directives."""

import ast
import runpy
import sys
import unittest
from pathlib import Path
from unittest import mock

RECIPE = Path(__file__).resolve().parents[2] / "spack_repo/polygemm/packages/polygemm/package.py"


class Recipe(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.spack = mock.Mock()
        modules = {
            "spack.package": cls.spack,
            "spack_repo.builtin.build_systems.cmake": mock.Mock(CMakePackage=object),
        }
        with mock.patch.dict(sys.modules, modules):
            runpy.run_path(str(RECIPE))

    def test_python_3_6_can_evaluate_it(self):
        tree = ast.parse(RECIPE.read_text(), feature_version=(3, 6))
        for node in ast.walk(tree):
            for annotation in (getattr(node, name, None) for name in ("returns", "annotation")):
                self.assertNotIsInstance(annotation, (ast.Subscript, ast.BinOp))

    def test_openblas_has_threads_and_is_on_the_rpath(self):
        (openblas,) = (c for c in self.spack.depends_on.call_args_list if "openblas" in c[0][0])
        self.assertIn("link", openblas[1]["type"])
        self.spack.conflicts.assert_any_call("^openblas threads=none", msg=mock.ANY)

    def test_every_architecture_reaches_kokkos(self):
        values = {call[0][0]: call[1].get("values") for call in self.spack.variant.call_args_list}
        self.assertLessEqual({"87", "110", "121"}, set(values["cuda_arch"]))
        for gpu, variant in (("+cuda", "cuda_arch"), ("+rocm", "amdgpu_target")):
            self.spack.depends_on.assert_any_call(f"kokkos {gpu}", when=f"+kokkos {gpu}")
            for value in set(values[variant]) - {"all"}:
                choice = f"{variant}={value}"
                self.spack.depends_on.assert_any_call(
                    f"kokkos {choice}", when=f"+kokkos {gpu} {choice}"
                )

    def test_kokkos_gives_way_to_architectures_that_it_cannot_take(self):
        sticky = {call[0][0] for call in self.spack.variant.call_args_list if call[1].get("sticky")}
        self.assertEqual(sticky, {"cuda_arch", "amdgpu_target"})
        for choice in ("+cuda cuda_arch=all", "+cuda cuda_arch=110", "+rocm amdgpu_target=all"):
            self.spack.conflicts.assert_any_call("+kokkos", when=choice, msg=mock.ANY)


if __name__ == "__main__":
    unittest.main()
