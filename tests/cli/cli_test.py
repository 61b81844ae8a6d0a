"""The commands, with NumPy as the reference."""

import unittest

import numpy as np
from command import CommandTest

RANDOM = np.random.default_rng(5)


def small_integers(*shape, dtype=np.float16):
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def to_bf16(values):
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


class Gemm(CommandTest):
    def test_alpha_beta_and_transposes(self):
        a, b, c = small_integers(7, 5), small_integers(3, 7), small_integers(5, 3)
        self.save(a=a, b=np.asfortranarray(b), c=c.astype(">f4"))
        d = self.product("a.npy b.npy --transpose-a --transpose-b --c c.npy --alpha -2 --beta 3")
        np.testing.assert_array_equal(d, -2 * a.T @ b.T + 3 * c)

    def test_output_follows_the_operands(self):
        for dtype, flags, expected in [
            (np.float64, "--backend cpu", np.float64),
            (np.float32, "--backend systolic", np.float32),
            (np.float16, "", np.float32),
            (np.int8, "", np.int32),
            (np.int64, "--a-format i8 --b-format i8", np.int32),
            (np.float64, "--a-format bf16 --b-format f16:row", np.float32),
            (np.int8, "--out-format f16", np.float16),
            (np.int8, "--out-format bf16", np.float32),
        ]:
            with self.subTest(dtype=dtype, flags=flags):
                a, b = small_integers(4, 9, dtype=dtype), small_integers(9, 6, dtype=dtype)
                self.save(a=a, b=b)
                d = self.product(f"a.npy b.npy {flags}")
                self.assertEqual(d.dtype, expected)
                np.testing.assert_array_equal(d, a.astype(float) @ b.astype(float))

    def test_batches_and_empty_matrices(self):
        for a_shape, b_shape in [
            ((3, 4, 5), (3, 5, 2)),
            ((4, 5), (3, 5, 2)),
            ((4, 0), (0, 2)),
            ((0, 5), (5, 2)),
        ]:
            a, b = small_integers(*a_shape), small_integers(*b_shape)
            self.save(a=a, b=np.asfortranarray(b))
            np.testing.assert_array_equal(self.product("a.npy b.npy"), a @ b)

    def test_a_sparse_format_prunes_along_k(self):
        a = np.array([[1, -4, 3, 2, 5, 5, -5, 1, 7]], np.float32)
        pruned = np.array([[0, -4, 3, 0, 5, 5, 0, 0, 7]], np.float32)
        b = small_integers(9, 6)
        self.save(a=a, b=b)
        d = self.product("a.npy b.npy --a-format bf16+2:4 --check")
        np.testing.assert_array_equal(d, pruned @ b)
        d = self.product("b.npy a.npy --transpose-a --transpose-b --b-format f16:row+2:4 --check")
        np.testing.assert_array_equal(d, b.T @ pruned.T)
        plan = self.json_of("plan --shape 64x64x64 --a-format bf16+2:4 --b-format bf16")
        self.assertIn("expand A", plan["steps"][0])
        self.assert_rejected("quantize a.npy --format bf16+2:4 -o w.safetensors", "no sparse")

    def test_matrix_market_files(self):
        text = "%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 2\n2 1 -1\n"
        (self.folder / "a.mtx").write_text(text)
        np.testing.assert_array_equal(self.product("a.mtx a.mtx --transpose-b"), [[4, 0], [0, 1]])
        (self.folder / "a.mtx").write_text(text[:-7])
        self.assert_rejected("gemm a.mtx a.mtx -o d.npy", "cut short")

    def test_complex_numbers(self):
        for dtype in (np.complex64, np.complex128):
            a, b, c = (
                (small_integers(*shape) + 1j * small_integers(*shape)).astype(dtype)
                for shape in [(7, 5), (7, 3), (5, 3)]
            )
            self.save(a=a, b=np.asfortranarray(b), c=c.astype(c.dtype.newbyteorder(">")))
            d = self.product(
                "a.npy b.npy --transpose-a --conjugate-a --c c.npy --alpha 1-2j --beta 3j"
            )
            self.assertEqual(d.dtype, dtype)
            np.testing.assert_array_equal(d, (1 - 2j) * a.conj().T @ b + 3j * c)

    def test_a_reproducible_product_has_the_same_bits_on_every_backend(self):
        self.save(a=RANDOM.standard_normal((9, 80)), b=RANDOM.standard_normal((80, 7)))
        info = self.json_of("info")
        usable = [device for device in info["devices"] + info["emulators"] if device["usable"]]
        results = {
            self.product(f"a.npy b.npy --accuracy reproducible --backend {backend}").tobytes()
            for backend in {device["backend"] for device in usable}
        }
        self.assertEqual(len(results), 1)

    def test_named_format_is_within_the_reported_bound(self):
        a, b = (RANDOM.standard_normal(s, np.float32) for s in [(30, 200), (200, 20)])
        self.save(a=a, b=b)
        report = self.json_of("gemm a.npy b.npy -o d.npy --a-format bf16 --b-format bf16")
        self.assertLessEqual({"backend", "kernel", "evidence", "seconds"}, report.keys())
        a, b = to_bf16(a).astype(float), to_bf16(b).astype(float)
        error = np.abs(np.load(self.folder / "d.npy") - a @ b)
        self.assertTrue(np.all(error <= report["error_bound"] * (np.abs(a) @ np.abs(b))))
        self.assertLess(report["error_bound"], 1e-4)

    def test_a_failed_check_exits_with_one_and_writes_nothing(self):
        # The sum overflows FP32 on its way to a result that fits.
        self.save(a=np.float32([[3e38, -3e38]]), b=np.float32([[4], [4]]))
        line = "gemm a.npy b.npy -o d.npy --check --backend cpu --out-format f32"
        result = self.run_command(line, status=1)
        self.assertIn("check failed", result.stderr)
        self.assertFalse((self.folder / "d.npy").exists())

    def test_safetensors_with_scales(self):
        x, w = small_integers(4, 8, dtype=np.float32), small_integers(6, 8, dtype=np.int8)
        scales = np.float16([[1], [2], [4], [0.5], [1], [8]])
        x_bits = (x.view(np.uint32) >> 16).astype(np.uint16)
        self.save_safetensors(x=("BF16", x_bits), w=("I8", w), w_scale=("F16", scales))
        d = self.product("m.safetensors:x m.safetensors:w --transpose-b")
        np.testing.assert_array_equal(d, x @ (w * scales).T)
        ones = np.full((2, 2), 0x38, np.uint8)
        self.save_safetensors(w=("F8_E4M3", ones), w_scale_inv=("F32", np.float32([[3]])))
        np.testing.assert_array_equal(self.product("m.safetensors m.safetensors"), 18)

    def test_scales_that_cannot_be_applied_are_not_ignored(self):
        codes = ("F8_E4M3", np.zeros((4, 4), np.uint8))
        line = "gemm m.safetensors:w m.safetensors:w -o d.npy"
        self.save_safetensors(w=codes, w_scale_inv=("F32", np.ones((2, 2), np.float32)))
        self.assert_rejected(line, "w_scale_inv")
        self.save_safetensors(w=codes, w_zero_point=("I8", np.ones(4, np.int8)))
        self.assert_rejected(line, "w_zero_point")
        self.save_safetensors(w=codes, w_scales=("F32", np.ones(1, np.float32)))
        self.assert_rejected(line, "looks like its scales")
        self.save_safetensors(w=codes, w_scale=("F32", np.ones((4, 1), np.float32)))
        self.assert_rejected(line, "transpose it")

    def test_bad_input(self):
        a = small_integers(4, 5)
        self.save(a=a, number=a[0, 0], complex=a.astype(np.complex64), long=[[2**53 + 1]])
        self.save(words=np.full((5, 4), "x"))
        self.save_safetensors(p=("F16", a), q=("F16", a))
        (self.folder / "cut.npy").write_bytes((self.folder / "a.npy").read_bytes()[:-3])
        (self.folder / "text.npy").write_text("1 2 3")
        for arguments, words in [
            ("a.npy a.npy", "A is 4x5 and B is 4x5"),
            ("a.npy missing.npy", "missing.npy"),
            ("a.npy cut.npy", "cut short"),
            ("a.npy text.npy", "not a .npy file"),
            ("a.npy number.npy", "rank 0"),
            ("a.npy words.npy", "dtype <U1"),
            ("a.npy complex.npy --transpose-b --out-format f32", "B is complex"),
            ("a.npy a.npy --transpose-b --alpha 1+2j --out-format f32", "alpha is complex"),
            ("a.npy a.npy --transpose-b --emulation on", "emulation"),
            ("a.npy long.npy", "float64 would round"),
            ("a.npy m.safetensors", "2 matrices: p, q"),
            ("a.npy m.safetensors:r", "no tensor 'r'"),
            ("a.npy a.npy --transpose-b --beta 2", "no C"),
            ("a.npy a.npy --transpose-b --a-format fp8", "unknown format"),
            ("a.npy a.npy --transpose-b --a-format mxfp4+2:4", "sparse"),
            ("a.npy a.npy --transpose-b --accuracy 1e-30", "tolerance"),
            ("a.npy a.npy --transpose-b --backend metal", "no backend 'metal'"),
            ("a.npy a.npy --transpose-b --alpha x", "--alpha"),
            ("a.npy a.npy --transpose-b --alpha 1e999", "finite"),
            ("a.npy a.npy --transpose-b --alpha ''", "empty"),
        ]:
            with self.subTest(arguments):
                self.assert_rejected(f"gemm {arguments} -o d.npy", words)
        self.assert_rejected("gemm a.npy a.npy --transpose-b -o no/d.npy", "cannot write")

    def test_the_emulator_multiplies_for_each_target(self):
        if not self.json_of("info")["emulators"]:
            self.skipTest("needs the hip-emulated backend")
        a, b = small_integers(33, 70), small_integers(70, 21)
        self.save(a=a, b=b)
        line = "gemm a.npy b.npy -o d.npy --a-format e4m3 --b-format e4m3 --backend hip-emulated"
        for target, suffix in (("mi250x", "gfx90a"), ("gfx942", "gfx942"), ("mi355x", "gfx950")):
            report = self.json_of(f"{line} --target {target} --check")
            self.assertEqual((report["backend"], report["evidence"]), ("hip-emulated", "emulated"))
            self.assertTrue(report["kernel"].endswith(suffix))
            np.testing.assert_array_equal(np.load(self.folder / "d.npy"), a.astype(float) @ b)
        self.assertIn("bank conflicts", self.run_command(line, POLYGEMM_LOG="1").stderr)
        self.assertIn("cannot emulate", self.run_command(f"{line} --target h100", 2).stderr)
        self.assertIn("predicts", self.run_command("bench --backend hip-emulated", 2).stderr)
        self.run_command("selftest --backend hip-emulated --kernel mfma.f64.64x64.gfx90a")

    def test_logging_is_off_unless_asked_for(self):
        self.save(a=small_integers(2, 2))
        line = "gemm a.npy a.npy -o d.npy"
        self.assertEqual(self.run_command(line).stderr, "")
        log = self.run_command(f"{line} --a-format bf16+2:4", POLYGEMM_LOG="1").stderr
        self.assertIn("error bound", log)
        self.assertIn("prune A", log)


class OtherCommands(CommandTest):
    PLAN = "plan --shape 4096x4096x4096 --a-format e4m3:tensor --b-format e4m3:row --target sm_90"

    def test_plan_for_an_absent_device(self):
        plan = self.json_of(self.PLAN)
        self.assertEqual((plan["backend"], plan["limited_by"]), ("cuda", "math"))
        self.assertEqual(plan["workspace_bytes"], 0)
        self.assertTrue(plan["instruction"].startswith("wgmma"))
        self.assertEqual(plan["refused"][0].keys(), {"kernel", "reason"})
        for key in ["error_bound", "tile_efficiency", "wave_efficiency", "predicted_seconds"]:
            self.assertTrue(0 < plan[key] <= 1, key)
        self.assertAlmostEqual(plan["arithmetic_intensity"], 2 * 4096 / 6)
        self.assert_rejected("plan --shape 4x4 --a-format f16 --b-format f16", "MxNxK")

    def test_the_environment_sets_only_the_default_accuracy(self):
        self.assertIn("fast", self.json_of(self.PLAN, POLYGEMM_ACCURACY="fast")["kernel"])
        explicit = self.json_of(f"{self.PLAN} --accuracy standard", POLYGEMM_ACCURACY="fast")
        self.assertNotIn("fast", explicit["kernel"])
        wrong = self.run_command(self.PLAN, status=2, POLYGEMM_ACCURACY="best")
        self.assertIn("POLYGEMM_ACCURACY", wrong.stderr)

    def test_emulation_is_reported_and_can_be_turned_off(self):
        line = "plan --shape 8192x8192x8192 --a-format f64 --b-format f64 --target h100"
        plan = self.json_of(line)
        self.assertEqual((plan["emulation"], plan["products"]), ("residues", 14))
        for native in (
            self.json_of(f"{line} --emulation off"),
            self.json_of(line, POLYGEMM_EMULATION="off"),
        ):
            self.assertEqual((native["emulation"], native["products"]), ("off", 1))
            self.assertLessEqual(plan["error_bound"], native["error_bound"])

    def test_info(self):
        info = self.json_of("info")
        self.assertEqual(info["devices"][-1]["backend"], "systolic")
        for kernel in info["kernels"]:
            self.assertLessEqual({"name", "backend", "targets", "instruction"}, kernel.keys())
            self.assertIn(kernel["evidence"], ["hardware", "sibling", "emulated", "compiled"])

    def test_selftest(self):
        self.assertIn("1 of 1", self.run_command("selftest --kernel systolic.f32").stdout)
        self.assertIn(
            "4 of 4", self.run_command("selftest --backend systolic --target v100").stdout
        )
        self.assert_rejected("selftest --backend cpu --target h100", "target h100")

    def test_demo(self):
        self.assertRegex(self.run_command("demo").stdout, r"e4m3:row .* 3\.\de-02 .* passed")


if __name__ == "__main__":
    unittest.main()
