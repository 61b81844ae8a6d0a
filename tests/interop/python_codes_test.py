"""Quantised operands from existing codes, and in safetensors files."""

import importlib.util
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import ml_dtypes
import numpy as np
import polygemm as pg

RANDOM = np.random.default_rng(3)
RELEASE = Path(os.environ.get("POLYGEMM_RELEASED_FILES", "absent")) / "0b16e21"
FORMATS = [
    "mxfp4", "nvfp4", "mxfp6", "mxfp8", "mxint8", "e2m1:1x16:ue5m3", "i4:1x32", "e4m3:row",
    "e4m3:tensor", "e4m3fnuz:1x32", "e4m3:128x128", "bf16", "tf32", "e2m1",
]  # fmt: skip
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def fp4_numbers(packed):
    return E2M1[np.stack([packed & 15, packed >> 4], -1)].reshape(*packed.shape[:-1], -1)


def assert_same(x, y):
    np.testing.assert_array_equal(pg.dequantize(x), pg.dequantize(y), strict=True)
    np.testing.assert_equal(x.format, y.format)


class Codes(unittest.TestCase):
    def setUp(self):
        self.packed = RANDOM.integers(0, 256, (5, 32), np.uint8)
        self.exponents = RANDOM.integers(124, 130, (5, 2), np.uint8)
        self.mxfp4 = fp4_numbers(self.packed) * 2.0 ** (self.exponents.repeat(32, 1) - 127.0)

    def test_mxfp4_from_bytes_and_from_ml_dtypes(self):
        typed = fp4_numbers(self.packed).astype(ml_dtypes.float4_e2m1fn)
        for codes, scales in [
            (self.packed, self.exponents),
            (np.asfortranarray(self.packed), self.exponents.view(ml_dtypes.float8_e8m0fnu)),
            (typed, self.exponents),
        ]:
            w = pg.from_codes(codes, scales, "mxfp4")
            np.testing.assert_array_equal(pg.gemm(np.eye(64, dtype="f4"), w.T), self.mxfp4.T)
            np.testing.assert_array_equal(pg.to_codes(w).codes, self.packed)

    def test_two_levels_of_scales_and_scales_without_their_axes_of_one(self):
        scales = RANDOM.integers(1, 9, (5, 4)).astype(ml_dtypes.float8_e4m3fn)
        w = pg.from_codes(self.packed, scales, "nvfp4", tensor_scale=np.float32(0.25))
        expected = fp4_numbers(self.packed) * scales.astype("f4").repeat(16, 1) / 4
        np.testing.assert_array_equal(pg.dequantize(w), expected)
        codes, rows = RANDOM.integers(-9, 9, (2, 3, 7), np.int8), np.float16([1, 0.5, 3])
        w = pg.from_codes(codes, rows, "i8:row")
        np.testing.assert_array_equal(pg.dequantize(w), codes * rows[:, None])

    def test_narrow_types_of_ml_dtypes_with_rows_that_end_within_a_byte(self):
        for dtype, name in ((ml_dtypes.float6_e2m3fn, "e2m3"), (ml_dtypes.int4, "i4")):
            codes = (3 * normal(3, 7)).clip(-7, 7).astype(dtype)
            np.testing.assert_array_equal(
                pg.dequantize(pg.from_codes(codes, None, name)), codes.astype("f4")
            )

    def test_every_format_comes_back_from_its_codes(self):
        for name in FORMATS:
            for shape in ((5, 67), (2, 3, 4, 64), (0, 8)):
                with self.subTest(name, shape=shape):
                    w = pg.quantize(normal(*shape), name)
                    codes, scales, outer = pg.to_codes(w)
                    assert_same(
                        pg.from_codes(codes, scales, name, tensor_scale=outer, depth=shape[-1]), w
                    )

    def test_parts_that_do_not_fit(self):
        codes, scales = self.packed, self.exponents
        for error, words, arguments, keywords in [
            (ValueError, r"need \(5, 2\)", (codes, scales.T, "mxfp4"), {}),
            (TypeError, "scales has the dtype float32", (codes, normal(5, 2), "mxfp4"), {}),
            (TypeError, "codes has the dtype float32", (normal(5, 64), scales, "mxfp4"), {}),
            (TypeError, "scales is a NoneType", (codes, None, "mxfp4"), {}),
            (TypeError, "tensor_scale is a NoneType", (codes, scales.repeat(2, 1), "nvfp4"), {}),
            (ValueError, "has no scales", (codes, scales, "e2m1"), {}),
            (ValueError, "not 60 of e2m1", (codes, scales, "mxfp4"), {"depth": 60}),
            (ValueError, "rank 1", (codes[0], scales, "mxfp4"), {}),
        ]:
            self.assertRaisesRegex(error, words, pg.from_codes, *arguments, **keywords)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_the_types_of_pytorch(self):
        import torch

        for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
            codes = torch.tensor(self.packed, device=device).view(torch.float4_e2m1fn_x2)
            scales = torch.tensor(self.exponents, device=device).view(torch.float8_e8m0fnu)
            w = pg.from_codes(codes, scales, "mxfp4")
            self.assertEqual(pg.dequantize(w).tolist(), self.mxfp4.tolist())
            self.assertTrue(torch.equal(pg.to_codes(w).scales, scales.view(torch.uint8)))
            with tempfile.TemporaryDirectory() as folder:
                pg.save(f"{folder}/w.safetensors", w)
                loaded = pg.load(f"{folder}/w.safetensors", device=device)
            self.assertTrue(torch.equal(pg.dequantize(loaded), pg.dequantize(w)))


class Files(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "w.safetensors"

    def test_every_format_comes_back_from_its_file(self):
        for name in FORMATS:
            for shape in ((5, 67), (2, 4, 64)):
                with self.subTest(name, shape=shape):
                    w = pg.quantize(normal(*shape), name)
                    pg.save(self.path, w, "up.weight")
                    assert_same(pg.load(self.path, "up.weight"), w)

    @unittest.skipUnless("POLYGEMM" in os.environ, "needs the command")
    def test_the_command_writes_the_same_bytes(self):
        x = normal(6, 96)
        np.save(self.folder / "x.npy", x)
        for name in ("mxfp4", "nvfp4", "e4m3:row"):
            line = f"quantize x.npy -o its.safetensors --format {name} --backend cpu".split()
            subprocess.run(
                [os.environ["POLYGEMM"], *line],
                cwd=self.folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )
            pg.save(self.path, pg.quantize(x, name))
            self.assertEqual(self.path.read_bytes(), (self.folder / "its.safetensors").read_bytes())

    @unittest.skipUnless(RELEASE.is_dir(), "needs the files of the release")
    def test_the_files_of_the_release_open_and_are_saved_again(self):
        paths = list(RELEASE.glob("*.safetensors"))
        self.assertTrue(paths)
        for path in paths:
            pg.save(self.path, pg.load(path))
            for w in (pg.load(path), pg.load(self.path)):
                expected = np.load(path.with_suffix(".npy"))
                np.testing.assert_array_equal(pg.dequantize(w), expected, path.name, strict=True)

    @unittest.skipUnless(importlib.util.find_spec("safetensors"), "needs safetensors")
    def test_the_checkpoints_of_other_tools(self):
        from safetensors.numpy import save_file

        codes, columns = RANDOM.integers(-9, 9, (4, 6), np.int8), normal(1, 6)
        save_file({"l.weight": codes, "l.weight_scale": columns}, self.path)
        np.testing.assert_array_equal(pg.dequantize(pg.load(self.path)), codes * columns)
        save_file({"l.weight": codes}, self.path)
        self.assertRaisesRegex(ValueError, "pass unscaled=True", pg.load, self.path)
        np.testing.assert_array_equal(pg.dequantize(pg.load(self.path, unscaled=True)), codes)

    def test_a_refusal_leaves_the_file(self):
        w = pg.quantize(normal(4, 32), "mxfp4")
        self.assertRaises(FileNotFoundError, pg.load, self.path)
        self.path.write_bytes(b"an older file")
        for error, words, arguments in [
            (ValueError, "pass x.T", (w.T,)),
            (ValueError, "another name", (w, "__metadata__")),
            (ValueError, "rank 4", (pg.quantize(normal(2, 2, 2, 2), "bf16"),)),
            (TypeError, "ndarray", (normal(2, 2),)),
        ]:
            self.assertRaisesRegex(error, words, pg.save, self.path, *arguments)
        self.assertRaisesRegex(ValueError, "w.safetensors", pg.load, self.path)
        self.assertEqual([path.read_bytes() for path in self.folder.iterdir()], [b"an older file"])


if __name__ == "__main__":
    unittest.main()
