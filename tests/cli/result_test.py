"""The type of a result that no flag names, and what --check makes of a result that lost data."""

import json
import unittest

import numpy as np
from command import CommandTest

LONG = 33026  # The shortest sum of 255 times 255 that exceeds i32.


def one(value, dtype):
    return np.full((1, 1), value, dtype)


class Results(CommandTest):
    def backends(self):
        info = self.json_of("info")
        return sorted({d["backend"] for d in info["devices"] + info["emulators"] if d["usable"]})

    def line_for(self, a, b, c, flags):
        self.save(a=a, b=b, **({} if c is None else {"c": c}))
        return f"a.npy b.npy {flags}" + ("" if c is None else " --c c.npy")


class UnnamedTypes(Results):
    def test_the_type_holds_the_result_on_every_backend(self):
        bytes_, least = np.full((1, LONG), 255, np.uint8), np.full((1, 2**17), -128, np.int8)
        i8, f32, i32 = one(100, np.int8), one(1, np.float32), one(4097, np.int32)
        large, huge, tiny = one(2.0**100, np.float32), one(2.0**100, float), one(2.0**-100, float)
        scaled = "--a-format f16:row --b-format f16:row"
        cases = [
            (bytes_, bytes_.T, None, "", np.float64, 2147515650),
            (bytes_[:, 1:], bytes_.T[1:], None, "", np.int32, 2147450625),
            (least, least.T, None, "", np.float64, 2**31),
            (bytes_, bytes_.T, f32, "", np.float64, 2147515651),
            (i8, i8, None, "--alpha -3", np.int32, -30000),
            (i8, i8, None, "--alpha 1000000", np.float64, 1e10),
            (i8, i8, None, "--alpha 0.03125", np.float64, 312.5),
            (i8, i8, i32, "", np.int32, 14097),
            (i8, i8, i32, "--beta 0.5", np.float64, 12048.5),
            (i8, i8, i32, "--beta 1000000", np.float64, 4097010000),
            (i8, i8, one(2**31 - 1, np.int32), "", np.float64, 2**31 + 9999),
            (i8, i8, one(2**40, np.int64), "", np.float64, 2**40 + 10000),
            (i8, i8, one(0.5, np.float16), "", np.float32, 10000.5),
            (i32, i32, None, "", np.float64, 16785409),
            (i32, i32, None, "--a-format f64 --b-format f64", np.float64, 16785409),
            (f32, f32, one(1e100, float), "", np.float64, 1e100),
            (f32, f32, one(1e100, float), "--beta 0", np.float32, 1),
            (f32, f32, i32, "", np.float32, 4098),
            (f32, f32, one(2**24 + 2, np.int32), "", np.float64, 2**24 + 3),
            (f32, f32, None, "--alpha 1e100", np.float64, 1e100),
            (f32, f32, None, "--alpha 1e-100", np.float64, 1e-100),
            (f32, f32, f32, "--beta 1e100", np.float64, 1e100),
            (large, f32, None, f"--alpha {2**100}", np.float64, 2.0**200),
            (one(2.0**127, "f4"), f32, one(2.0**127, "f4"), "", np.float64, 2.0**128),
            (large, one(1j, np.complex64), None, f"--alpha {2**40}", complex, 2.0**140 * 1j),
            (f32 * np.inf, f32, None, "", np.float32, np.inf),
            (huge, huge, None, scaled, np.float64, 2.0**200),
            (tiny, tiny, None, scaled, np.float64, 2.0**-200),
            (huge, tiny, None, scaled, np.float32, 1),
            (f32, f32, None, "--alpha 1+2j", np.complex64, 1 + 2j),
            (f32, f32, one(1e100j, complex), "", np.complex128, 1 + 1e100j),
            (one(1j, np.complex64), f32, one(1e100, float), "", np.complex128, 1e100 + 1j),
            (i8, i8, i32, "--beta 1j", np.complex128, 10000 + 4097j),
        ]
        for backend in self.backends():
            for index, (a, b, c, flags, dtype, expected) in enumerate(cases):
                with self.subTest(index, backend=backend, flags=flags):
                    d = self.product(self.line_for(a, b, c, f"{flags} --backend {backend}"))
                    self.assertEqual((d.dtype, d.item()), (dtype, expected))

    def test_scales_in_a_checkpoint_may_call_for_f64(self):
        for scale, dtype, squared in [(2.0, np.float32, np.float32), (2.0**127, float, float)]:
            self.save_safetensors(w=("I8", one(4, np.int8)), w_scale=("F32", one(scale, "f4")))
            self.run_command("dequantize m.safetensors:w -o w.npy")
            w = np.load(self.folder / "w.npy")
            self.assertEqual((w.dtype, w.item()), (dtype, 4 * scale))
            d = self.product("m.safetensors:w m.safetensors:w --transpose-b")
            self.assertEqual((d.dtype, d.item()), (squared, 16 * scale**2))

    def test_a_plan_is_for_the_same_type(self):
        line = f"plan --shape 64x64x{LONG} --a-format u8 --b-format u8 --target h100"
        self.assertNotIn("wrap", self.run_command(line).stdout)
        self.assertIn("wrap", self.run_command(f"{line} --out-format i32").stdout)


class Checks(Results):
    def assert_fails(self, line, words):
        result = self.run_command(f"gemm {line} -o lost.npy --check --json", status=1)
        self.assertIn(words, result.stderr)
        self.assertFalse(json.loads(result.stdout)["check"]["passed"])
        self.assertFalse((self.folder / "lost.npy").exists())

    def test_a_named_i32_may_wrap_and_the_check_then_fails(self):
        x = np.full((1, LONG), 255, np.uint8)
        line = self.line_for(x, x.T, None, "--out-format i32")
        self.run_command(f"gemm {line} -o d.npy")
        self.assertEqual(np.load(self.folder / "d.npy").item(), -2147451646)
        self.assert_fails(line, "should be 2147515650, but wrapped")
        self.assertEqual(
            self.product(self.line_for(x // 2, x.T, None, "--out-format i32")), 1069547010
        )
        top, unit = one(2**31 - 1, np.int32), one(1, np.int8)
        self.assert_fails(self.line_for(unit, unit, top, "--out-format i32"), "wrapped")

    def test_sums_that_overflow_are_taken_again_in_double(self):
        large = one(2.0**100, np.float32)
        self.assertEqual(self.product(self.line_for(large, large, None, "")), 2.0**200)

    def test_overflow_fails(self):
        large, unit = one(1e5, np.float32), one(1, np.float32)
        for a, b, flags in [
            (large, unit, "--out-format f16"),
            (large, unit, "--a-format f16"),
            (unit, large, "--b-format e4m3 --no-saturate"),
            (large * 1e30, large, "--out-format f32"),
            (one(1e200, float), one(1e200j, complex), ""),
        ]:
            with self.subTest(flags):
                self.assert_fails(self.line_for(a, b, None, flags), "its inputs are finite")

    def test_a_nan_or_an_infinity_passes_only_in_the_elements_that_it_meets(self):
        for special in (np.nan, np.inf):
            a = np.float32([[special, 1], [1, 1]])
            self.save(a=a, b=np.ones((2, 2), np.float32))
            d = self.product("a.npy b.npy")
            np.testing.assert_array_equal(d, [[special, special], [2, 2]])
            np.testing.assert_array_equal(self.product("a.npy b.npy --alpha 0"), 0)
            formats = [f"--a-format {name}" for name in ("e2m1", "e4m3", "i8:tensor", "nvfp4")]
            for flags in [*formats, "--a-format i8", "--a-format i8 --b-format i8"]:
                with self.subTest(flags, special=special):
                    d = self.product(f"a.npy b.npy {flags}")
                    self.assertFalse(np.isfinite(d[0]).any())
                    np.testing.assert_allclose(d[1], 2, rtol=1e-6)

    def test_the_error_against_the_unrounded_inputs_and_the_count_clipped(self):
        a, b = np.float32([[1000, -2000, 1]]), np.float32([[1], [0], [300]])
        line = "gemm " + self.line_for(a, b, None, "--a-format e4m3 --b-format i8 -o d.npy --check")
        check = self.json_of(line)["check"]
        self.assertEqual(np.load(self.folder / "d.npy").item(), 448 + 127)
        self.assertEqual((check["passed"], check["relative_error"], check["clipped"]), (True, 0, 3))
        self.assertAlmostEqual(check["unrounded_relative_error"], 725 / 1300)
        self.assertIn("relative error 0.558, with 3 of them clipped", self.run_command(line).stdout)

    def test_rounding_the_output_pruning_and_complex_formats_count_as_error(self):
        ones = np.ones((4, 1), np.float32)
        for a, flags, error in [
            (np.float32([[256, 1, 0, 0]]), "--out-format bf16", 1 / 257),
            (np.float32([[4, 3, 2, 1]]), "--a-format bf16+2:4", 3 / 10),
            (np.complex64([[257j, 0, 0, 0]]), "--a-format bf16", 1 / 257),
            (np.float32([[4, 3, 2, 1]]), "", 0),
        ]:
            with self.subTest(flags):
                line = self.line_for(a, ones, None, flags)
                check = self.json_of(f"gemm {line} -o d.npy --check")["check"]
                self.assertAlmostEqual(check["unrounded_relative_error"], error)
                self.assertEqual(check["clipped"], 0)


if __name__ == "__main__":
    unittest.main()
