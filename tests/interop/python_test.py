"""The Python package, on each library's arrays."""

import ctypes
import importlib.util
import itertools
import unittest

import ml_dtypes
import numpy as np
import polygemm as pg

RANDOM = np.random.default_rng(8)


def integers(*shape, dtype=np.float32):
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def exact(a, b):
    return a.astype(float) @ b.astype(float)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OnNumPy(unittest.TestCase):
    def test_the_output_follows_the_operands(self):
        for first, second, options, expected in [
            (np.float64, np.float32, {}, np.float64),
            (np.float32, np.float32, {"operands": "bf16"}, np.float32),
            (np.float16, np.float16, {}, np.float16),
            (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, {}, ml_dtypes.bfloat16),
            (ml_dtypes.bfloat16, np.float16, {}, np.float32),
            (ml_dtypes.float8_e4m3fnuz, ml_dtypes.float4_e2m1fn, {}, np.float32),
            (np.int8, ml_dtypes.int4, {}, np.int32),
            (np.int8, np.int8, {"a_format": "f16:row"}, np.float32),
            (np.int8, np.int8, {"out_dtype": float}, np.float64),
            (">f4", np.float32, {"out_dtype": "bf16"}, ml_dtypes.bfloat16),
        ]:
            with self.subTest(first=first, second=second, options=options):
                a, b = integers(5, 9, dtype=first), integers(9, 4, dtype=second)
                d = pg.gemm(a, b, **options)
                self.assertEqual(d.dtype, expected)
                np.testing.assert_array_equal(d.astype(float), exact(a, b))

    def test_the_output_has_the_range_of_scales_and_of_c(self):
        x = np.full((1, 64), 100, np.float32)
        scaled, halves = pg.quantize(x, "f16:row"), np.ones((1, 1), np.float16)
        self.assertEqual(pg.gemm(scaled, scaled.T), 640000)
        self.assertEqual(pg.gemm(halves, halves, 1e4 * x[:, :1]), 1000001)

    def test_the_type_holds_the_result(self):
        def one(value, dtype):
            return np.full((1, 1), value, dtype)

        bytes_, i8, i32 = np.full((1, 33026), 255, np.uint8), one(100, "i1"), one(4097, "i4")
        f16, bf16, f32 = one(1, "f2"), one(1, ml_dtypes.bfloat16), one(1, "f4")
        large, larger = one(2**17, "f4"), pg.quantize(one(2.0**100, float), "f16:row")
        fp8 = one(256, ml_dtypes.float8_e4m3fn)
        for arguments, options, dtype, expected in [
            ((bytes_, bytes_.T), {}, np.float64, 2147515650),
            ((bytes_[:, 1:], bytes_.T[1:]), {}, np.int32, 2147450625),
            ((bytes_, bytes_.T), {"out_dtype": np.int32}, np.int32, -2147451646),
            ((bytes_, bytes_.T), {"col_bias": f32[0]}, np.float64, 2147515651),
            ((i8, i8), {"alpha": 10**6}, np.float64, 1e10),
            ((i8, i8), {"alpha": 1 / 32}, np.float64, 312.5),
            ((i8, -i8), {"activation": "relu"}, np.float64, 0),
            ((i8, i8, i32), {}, np.int32, 14097),
            ((i8, i8, one(2**31 - 1, "i4")), {}, np.float64, 2**31 + 9999),
            ((i8, i8, f16), {"alpha": 10}, np.float32, 100001),
            ((i32, i32), {"operands": "f64"}, np.float64, 16785409),
            ((i32 * 0 + 2**17, f16), {"a_format": "bf16"}, np.float32, 2**17),
            ((f16, f16, f16), {"col_bias": f16[0], "alpha": 2}, np.float16, 4),
            ((f16, f16), {"row_bias": 1e5 * f32[0]}, np.float32, 100001),
            ((f16, f16), {"col_bias": 2**17 * bf16[0]}, np.float32, 2**17 + 1),
            ((f16, f16, i32), {}, np.float32, 4098),
            ((300 * f16, -300 * f16), {}, np.float32, -90000),
            ((300 * f16, 300 * f16), {"out_dtype": "f16"}, np.float16, np.inf),
            ((f16, 60000 * f16, 60000 * f16), {}, np.float32, 120000),
            ((f16, 60000 * f16), {"col_bias": 60000 * f16[0]}, np.float32, 120000),
            ((np.inf * f16, f16), {}, np.float16, np.inf),
            ((one(2.0**127, ml_dtypes.bfloat16), bf16), {"alpha": 4}, np.float64, 2.0**129),
            ((one(2.0**127, "f4"), f32), {"alpha": 4j}, np.complex128, 2.0**129 * 1j),
            ((f16, f16), {"alpha": 1e5}, np.float32, 1e5),
            ((300 * f16, 300 * f16), {"operands": "f32"}, np.float32, 90000),
            ((f16, pg.quantize(large, "mxfp8").T), {}, np.float32, 2**17),
            ((f16, pg.quantize(f16, "mxfp8").T), {}, np.float16, 1),
            ((bf16, pg.quantize(large, "mxfp8").T), {}, ml_dtypes.bfloat16, 2**17),
            ((bf16, bf16), {"col_bias": 256 * f32[0]}, np.float32, 257),
            ((f32, f32, one(1e100, float)), {}, np.float64, 1e100),
            ((f32, f32), {"row_bias": np.array([1e100])}, np.float64, 1e100),
            ((f32, f32), {"alpha": 1e-100}, np.float64, 1e-100),
            ((f32, pg.quantize(one(1, float), "mxfp8").T), {}, np.float32, 1),
            ((larger, larger.T), {}, np.float64, 2.0**200),
            ((fp8, fp8), {"alpha": 2.0**120}, np.float64, 2.0**136),
            ((f32, f32, f32), {"beta": 2j}, np.complex64, 1 + 2j),
            ((f32, f32, one(1e100j, complex)), {}, np.complex128, 1 + 1e100j),
            ((f16, f16), {"col_bias": np.complex64([1j])}, np.complex64, 1 + 1j),
        ]:
            with self.subTest(arguments=arguments, options=options):
                d = pg.gemm(*arguments, **options)
                self.assertEqual((d.dtype, d.item()), (dtype, expected))
        self.assertEqual(pg.plan(bytes_, bytes_.T).warnings, [])

    def test_an_overflow_is_found_wherever_it_lies(self):
        for _ in range(20):
            a, b = integers(3, 5, 9, dtype="f2"), integers(3, 9, 37, dtype="f2")
            batch, row, col = (RANDOM.integers(extent) for extent in (3, 5, 37))
            a[batch, row, 0] = b[batch, 0, col] = 300
            d = pg.gemm(a, b)
            self.assertEqual(d.dtype, np.float32)
            np.testing.assert_array_equal(d, exact(a, b))

    def test_sums_that_overflow_are_taken_again_in_double(self):
        for dtype in (np.float32, np.complex64):
            d = pg.gemm(np.full((1, 2), 2.0**127, dtype), np.ones((2, 1), dtype))
            self.assertEqual(d.item(), 2.0**128)
        large = np.full((1, 1), 2.0**80, np.float32)
        self.assertEqual(pg.gemm(large, large, alpha=2.0**-60).item(), 2.0**100)
        # Each block's sum overflows, and their total does not.
        a, b = np.zeros((1, 256), np.float32), np.zeros((256, 1), np.float32)
        a[0, ::128], b[::128] = (2.0**70, -(2.0**70)), 2.0**70
        for format in ("mxfp8", "e4m3:1x128"):
            self.assertEqual(pg.gemm(a, b, operands=format).item(), 0)
        a[0, 0] = np.inf
        self.assertEqual(pg.gemm(a[:, :1], b[:1]).dtype, np.float32)

    def test_drawn_integer_products_are_exact(self):
        for _ in range(100):
            depth = RANDOM.choice([1, 300, 1100, 40000, 140000])
            a, b = (
                np.full((1, depth), *[(-128, "i1"), (127, "i1"), (255, "u1")][RANDOM.integers(3)])
                for _ in range(2)
            )
            alpha, beta = (int(RANDOM.choice([1, -1, 3, -70000])) for _ in range(2))
            c = np.full(
                (1, 1), *[(5, "i4"), (-(2**31), "i4"), (9, "f2"), (9, "f4")][RANDOM.integers(4)]
            )
            expected = alpha * int(exact(a, b.T).item()) + beta * int(c.item())
            self.assertEqual(pg.gemm(a, b.T, c, alpha=alpha, beta=beta).item(), expected)

    def test_dequantize_holds_the_numbers(self):
        for value, name, dtype in [
            (3.0, "mxfp8", np.float32),
            (2.0**130, "mxfp8", np.float64),
            (2.0**-140, "f16:row", np.float64),
            (1 + 2.0**-40, "f64", np.float64),
            (2.0**24 + 1, "i32", np.float64),
        ]:
            numbers = pg.dequantize(pg.quantize(np.array([[value]]), name))
            self.assertEqual((numbers.dtype, numbers.item()), (dtype, value))

    def test_formats_go_by_any_library_s_name_or_dtype(self):
        x = np.float32([[257]])
        for name in ("bfloat16", "torch.bfloat16", ml_dtypes.bfloat16, np.dtype("bfloat16")):
            self.assertEqual(pg.gemm(x, x, operands=name), 256 * 256)
            self.assertEqual(pg.gemm(x, x, b_format=name), 257 * 256)
            self.assertEqual(pg.gemm(x, x, out_dtype=name).dtype, ml_dtypes.bfloat16)
            self.assertEqual(pg.quantize(x, name).format, "bf16")
        self.assertEqual(pg.dequantize(pg.quantize(x, np.float16), "fp16").dtype, np.float16)
        self.assertEqual(pg.gemm(x, 1j * x, out_dtype="complex128").dtype, np.complex128)
        self.assertEqual(pg.gemm(x, x, out_dtype="float").dtype, np.float64)
        self.assertRaisesRegex(TypeError, "out_dtype is mxfp4", pg.gemm, x, x, out_dtype="mxfp4")
        self.assertRaisesRegex(TypeError, "operands is a int", pg.gemm, x, x, operands=16)
        # Unlike e4m3, this type has infinities.
        self.assertRaises(ValueError, pg.quantize, x, ml_dtypes.float8_e4m3)

    def test_biases_and_an_activation(self):
        a, b, rows, cols = integers(2, 5, 9), integers(9, 4), integers(2, 5), integers(8)[::2]
        d = pg.gemm(a, b, row_bias=rows, col_bias=cols, activation="relu", out_dtype="e5m2")
        expected = np.maximum(exact(a, b) + rows[..., None] + cols, 0)
        np.testing.assert_array_equal(d, expected.astype(ml_dtypes.float8_e5m2))
        self.assertRaisesRegex(ValueError, "column bias has 5", pg.gemm, a, b, col_bias=rows)
        self.assertRaisesRegex(ValueError, "row_bias has a batch", pg.gemm, a, b, row_bias=a)
        self.assertRaisesRegex(ValueError, "gelu-tanh", pg.gemm, a, b, activation="tanh")

    def test_views_batches_and_empty_matrices(self):
        x = integers(3, 8, 8)
        for a, b in [
            (x[0].T, x[1, :, ::2]),
            (x[0, ::-1], x[:, :, :3]),
            (np.broadcast_to(x[0, 0], (4, 8)), x),
            (x[0, :, :0], x[1, :0]),
            (x[:0], x[0]),
        ]:
            np.testing.assert_array_equal(pg.gemm(a, b), a @ b, strict=True)

    def test_a_block_is_updated_in_place(self):
        x = integers(10, 10, dtype=float)
        expected = x[4:, 4:] - x[4:, :4] @ x[:4, 4:]
        block = x[4:, 4:]
        self.assertIs(pg.gemm(x[4:, :4], x[:4, 4:], block, alpha=-1, out=block), block)
        np.testing.assert_array_equal(x[4:, 4:], expected)

    def test_complex_numbers(self):
        a, b, c = (integers(4, 4) + 1j * integers(4, 4) for _ in range(3))
        np.testing.assert_array_equal(pg.gemm(a, b, c, alpha=2j, beta=-1), 2j * a @ b - c)

    def test_any_dlpack_array_is_read_and_written_in_place(self):
        a, b, out = integers(6, 8)[1:, ::2], integers(3, 4).T, np.zeros((5, 3), np.float32)
        np.testing.assert_array_equal(pg.gemm(OnlyDLPack(a), OnlyDLPack(b)), a @ b)
        pg.gemm(a, b, out=OnlyDLPack(out))
        np.testing.assert_array_equal(out, a @ b)

    def test_a_producer_may_not_hand_over_a_copy_of_out(self):
        class Copying(OnlyDLPack):
            def __init__(self, array):
                super().__init__(array)
                self.__dlpack__ = lambda copy=None, **options: self.export(array, copy, options)

            def export(self, array, copy, options):
                if copy is False:
                    raise BufferError("it needs a copy")
                return array.copy().__dlpack__(**options)

        a, out = integers(4, 4), np.zeros((4, 4), np.float32)
        np.testing.assert_array_equal(pg.gemm(Copying(a), a), a @ a)
        with self.assertRaisesRegex(ValueError, "out cannot be shared.*needs a copy"):
            pg.gemm(a, a, out=Copying(out))

    def test_another_major_version_of_dlpack_is_refused(self):
        a = integers(4, 4)
        capsule = a.__dlpack__(max_version=(1, 0))
        contents = ctypes.pythonapi.PyCapsule_GetPointer
        contents.argtypes, contents.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
        ctypes.c_uint32.from_address(contents(capsule, b"dltensor_versioned")).value = 2
        later = OnlyDLPack(a)
        later.__dlpack__ = lambda **_: capsule
        with self.assertRaisesRegex(ValueError, "DLPack 2"):
            pg.gemm(later, a)

    def test_quantized_operands(self):
        x, w = integers(7, 70), RANDOM.standard_normal((5, 70), np.float32)
        for name in ("mxfp4", "nvfp4", "e4m3:row", "e4m3:128x128", "bf16"):
            weights = pg.quantize(w, name)
            self.assertEqual((weights.format, weights.T.shape), (name, (70, 5)))
            numbers = pg.dequantize(weights, np.float64)
            self.assertTrue(0 < np.linalg.norm(numbers - w) < 0.2 * np.linalg.norm(w))
            for b in (weights.T, pg.quantize(w.T, name, axis=0)):
                np.testing.assert_allclose(pg.gemm(x, b), x @ numbers.T, atol=1e-4)
        self.assertRaisesRegex(
            ValueError, "axis|along|K", pg.gemm, x[:, :5], pg.quantize(w, "mxfp4")
        )

    def test_a_plan_states_a_bound_that_holds_and_answers_for_absent_devices(self):
        a, b = RANDOM.standard_normal((2, 30, 30), np.float32)
        bound = pg.plan(a, b).error_bound
        self.assertTrue(np.all(abs(pg.gemm(a, b) - exact(a, b)) <= bound * (abs(a) @ abs(b))))
        self.assertLess(bound, 1e-5)
        plan = pg.plan(a, b, operands="bf16", target="mi300x", accuracy=1e-3)
        self.assertIn(plan.kernel, plan.explain())
        self.assertEqual(plan.backend, "hip")

    def test_counts_show_that_only_a_normwise_accuracy_emulates_a_decaying_matrix(self):
        a = np.exp(-np.abs(np.subtract.outer(np.arange(300), np.arange(300))))
        self.addCleanup(pg.count_emulation, pg.count_emulation())
        before = pg.emulation_counts()
        results = [
            pg.gemm(a, a, accuracy=accuracy, emulation="residues")
            for accuracy in ("standard", "normwise")
        ]
        counts = pg.emulation_counts() - before
        self.assertEqual((counts.products["emulated"], counts.products["too_spread"]), (1, 1))
        self.assertIn("emulated 1 of 2 products and 50% of the elements", str(counts))
        np.testing.assert_allclose(*results, rtol=0, atol=1e-14)
        self.assertTrue(pg.plan(a, a, accuracy="normwise:1e-14").is_normwise)

    def test_bad_input_is_named_and_leaves_the_output(self):
        a, out = integers(4, 4), np.full((4, 4), 7, np.float32)
        for error, words, arguments, options in [
            (ValueError, "A is 4x4 and B is 3x4", (a, a[1:]), {}),
            (ValueError, "b has rank 0", (a, a[0, 0, ...]), {}),
            (TypeError, "b is a list", (a, [[1.0]]), {}),
            (TypeError, "a has the dtype int64", (a.astype(np.int64), a), {}),
            (TypeError, "masked", (np.ma.array(a), a), {}),
            (TypeError, "no option 'format'", (a, a), {"format": "bf16"}),
            (ValueError, "unknown format", (a, a), {"operands": "fp8"}),
            (ValueError, "no c", (a, a), {"beta": 2}),
            (ValueError, "overlaps", (out, a), {}),
            (ValueError, "out_dtype", (a, a), {"out_dtype": np.float64}),
            (NotImplementedError, "tolerance", (a, a), {"accuracy": 1e-30}),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                pg.gemm(*arguments, out=out, **options)
        out.flags.writeable = False
        for frozen in (out, OnlyDLPack(out)):
            self.assertRaisesRegex(ValueError, "writable", pg.gemm, a, a, out=frozen)
        np.testing.assert_array_equal(out, 7)


class Shapes(unittest.TestCase):
    def test_every_pair_of_shapes_is_taken_or_refused_as_by_matmul(self):
        batches = [(), (1,), (3,), (2, 1), (2, 3), (4, 1, 3), (0, 1), (2, 1, 2, 1)]
        for left, right in itertools.product(
            [(5,), *((*batch, 4, 5) for batch in batches)],
            [(5,), (6,), *((*batch, 5, 2) for batch in batches)],
        ):
            a, b = integers(*left), integers(*right)
            with self.subTest(a=left, b=right):
                try:
                    expected = np.asarray(a @ b)
                except ValueError:
                    self.assertRaises(ValueError, pg.gemm, a, b)
                    continue
                np.testing.assert_array_equal(pg.gemm(a, b), expected, strict=True)
                before = np.asarray(integers(*expected.shape))
                out = before.copy(order="F")
                pg.gemm(a, b, out, alpha=2, out=out)
                np.testing.assert_array_equal(out, 2 * expected + before)
                self.assertTrue(pg.plan(a, b).backend)

    def test_c_and_the_biases_broadcast(self):
        a, b = integers(2, 4, 3, 5).swapaxes(1, 2), integers(3, 5, 6)
        rows, cols = integers(2, 1, 4), integers(3, 6)
        for shape in ((), (6,), (4, 1), (3, 1, 6), (1, 2, 1, 4, 6)):
            c = np.asarray(integers(*shape))
            d = pg.gemm(a, b, c, row_bias=rows, col_bias=cols)
            expected = a @ b + c + rows[..., None] + cols[:, None]
            np.testing.assert_array_equal(d, expected.reshape(2, 3, 4, 6), strict=True)
        x, v = a[0, 0], b[0, :, 0]
        np.testing.assert_array_equal(pg.gemm(x, v, rows[0, 0]), x @ v + rows[0, 0])
        np.testing.assert_array_equal(pg.gemm(v, b, cols), v @ b + cols)
        self.assertRaisesRegex(ValueError, "c has a batch of", pg.gemm, a, b, integers(2, 4, 6))

    def test_quantized_batches_of_any_rank(self):
        x, w = integers(2, 1, 4, 40), integers(3, 2, 5, 40).swapaxes(0, 1)
        w = w * np.float32(2) ** np.arange(6, dtype=np.float32).reshape(2, 3, 1, 1)
        for name in ("mxfp4", "nvfp4", "e4m3:tensor", "i4:1x32"):
            stored = pg.quantize(w, name)
            numbers = pg.dequantize(stored)
            for at in np.ndindex(2, 3):
                np.testing.assert_array_equal(numbers[at], pg.dequantize(pg.quantize(w[at], name)))
            for a in (x, x[0, 0, 0]):
                expected = exact(a, numbers.swapaxes(-1, -2))
                np.testing.assert_allclose(pg.gemm(a, stored.T), expected, rtol=1e-5, atol=1e-3)

    def test_one_matrix_of_a_batch_widens_the_whole_result(self):
        a, b = np.ones((2, 1, 1, 1), np.float16), np.ones((3, 1, 1), np.float16)
        a[1], b[2] = 300, 300
        np.testing.assert_array_equal(pg.gemm(a, b), exact(a, b).astype(np.float32), strict=True)

    def test_out_may_not_overlap_what_another_part_of_the_batch_uses(self):
        x, b = integers(3, 3, 4, 4), integers(3, 4, 4)
        before = x.copy()
        self.assertRaisesRegex(ValueError, "overlaps a", pg.gemm, x[:2, :1], b, out=x[1:])
        same = np.lib.stride_tricks.as_strided(x, (2, 3, 4, 4), (0, *x.strides[1:]))
        self.assertRaisesRegex(ValueError, "may overlap", pg.gemm, before[:2, :1], b, out=same)
        np.testing.assert_array_equal(x, before)


class Groups(unittest.TestCase):
    def test_lists_of_matrices(self):
        sizes = [(3, 4, 5), (0, 2, 3), (7, 1, 0), (20, 9, 33)]
        for dtype, result in [("f4", "f4"), ("f2", "f4"), ("i1", "i4"), ("c16", "c16")]:
            a = [integers(m, k, dtype=dtype) for m, _, k in sizes]
            b = [integers(n, k, dtype=dtype).T for _, n, k in sizes]
            for d, x, y in zip(pg.grouped_gemm(a, b, alpha=2), a, b, strict=True):
                expected = 2 * x.astype(result) @ y.astype(result)
                np.testing.assert_array_equal(d, expected, strict=True)
        self.assertEqual(pg.grouped_gemm([], []), [])

    def test_rows_that_offsets_divide(self):
        a, b = integers(10, 12)[:, ::2], integers(3, 4, 6).swapaxes(1, 2)
        expected = np.concatenate([a[:3] @ b[0], a[3:8] @ b[2], np.zeros((2, 4))])
        d = pg.grouped_gemm(a, b, [3, 3, 8], out_dtype="f64")
        np.testing.assert_array_equal(d, expected, strict=True)

    def test_quantized_groups(self):
        rng, ends = np.random.default_rng(0), [3, 3, 9]
        a = rng.normal(size=(10, 300)) * 2.0 ** rng.integers(-4, 4, (10, 1))
        b = rng.normal(size=(3, 140, 300)) * 2.0 ** rng.integers(-4, 4, (3, 140, 1))
        for formats in [("e4m3:tensor",) * 2, ("e4m3:row",) * 2, ("e4m3:1x128", "e4m3:128x128")]:
            x, w = pg.quantize(a, formats[0]), pg.quantize(b, formats[1])
            rows, weights = pg.dequantize(x, "f64"), pg.dequantize(w.T, "f64")
            parts = [rows[:3] @ weights[0], rows[3:9] @ weights[2], np.zeros((1, 140))]
            d = pg.grouped_gemm(x, w.T, ends, out_dtype="f64")
            np.testing.assert_allclose(d, np.concatenate(parts), rtol=0, atol=0.02)
            singles = [pg.quantize(b[at], formats[1]).T for at in (0, 2)]
            for d, at in zip(pg.grouped_gemm([x, x], singles), (0, 2), strict=True):
                np.testing.assert_allclose(d, rows @ weights[at], rtol=0, atol=0.02)

    def test_bad_quantized_groups(self):
        def codes(format, *shape):
            return pg.quantize(integers(*shape, dtype="f4"), format)

        x, w, one = codes("e4m3:row", 4, 4), codes("e4m3:row", 2, 4, 4), codes("e4m3:tensor", 4, 4)
        for error, words, arguments in [
            (ValueError, "K runs the other way", (x, w, [1, 4])),
            (ValueError, "K runs the other way", ([x], [x])),
            (TypeError, "one dtype", (integers(4, 4), w.T, [1, 4])),
            (TypeError, "one format", ([x, one], [x.T, x.T])),
            (TypeError, "must be sequences", (x, w.T)),
            (TypeError, "do not take", (codes("mxfp4", 4, 4), w.T, [1, 4])),
            (NotImplementedError, "only FP32 scales", (codes("mxfp8", 4, 4), w.T, [1, 4])),
            (NotImplementedError, "only FP32 scales", ([codes("mxfp8", 4, 4)], [x.T])),
            (NotImplementedError, "straddle", (codes("e4m3:128x128", 4, 4), w.T, [1, 4])),
        ]:
            self.assertRaisesRegex(error, words, pg.grouped_gemm, *arguments, out_dtype="f32")

    def test_bad_groups(self):
        a, b = integers(4, 4), integers(2, 4, 4)
        for error, words, arguments in [
            (ValueError, "as many", ([a], b)),
            (ValueError, "columns of one", ([a], [a[1:]])),
            (ValueError, r"b\[0\] has rank 3", ([a], [b])),
            (TypeError, "one dtype", ([a], [a.astype(float)])),
            (ValueError, "must ascend", (a, b, [3, 2])),
            (ValueError, "must ascend", (a, b, [3, 5])),
            (ValueError, "b has 2 matrices", (a, b, [4])),
            (TypeError, "pass integers", (a, b, [1.0, 4.0])),
        ]:
            self.assertRaisesRegex(error, words, pg.grouped_gemm, *arguments)


def has_gpu_in(name):
    if not importlib.util.find_spec(name):
        return False
    library = importlib.import_module(name)
    return library.default_backend() == "gpu" if name == "jax" else library.cuda.is_available()


class OnPyTorch(unittest.TestCase):
    def setUp(self):
        if not importlib.util.find_spec("torch"):
            self.skipTest("needs PyTorch")
        self.torch = importlib.import_module("torch")
        self.devices = ["cpu", "cuda"] if self.torch.cuda.is_available() else ["cpu"]

    def test_tensors_of_each_kind(self):
        torch = self.torch
        for device in self.devices:
            a, b = (torch.from_numpy(integers(40, 64) / 4).to(device) for _ in range(2))
            for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.float64):
                d = pg.gemm(a.to(dtype), b.to(dtype).T)
                torch.testing.assert_close(d, (a @ b.T).to(dtype), rtol=0, atol=0)
            for x in (a.to(torch.float8_e4m3fn), pg.quantize(a, "mxfp8")):
                self.assertTrue(torch.equal(pg.gemm(x, pg.quantize(b, "mxfp8").T), a @ b.T))
            z = torch.complex(a, b)
            self.assertTrue(
                torch.equal(pg.gemm(z, z.mH, (z @ z.T).conj()), z @ z.mH + (z @ z.T).conj())
            )

    def test_work_is_ordered_on_the_current_stream_and_can_be_captured(self):
        torch = self.torch
        if "cuda" not in self.devices:
            self.skipTest("needs a GPU")
        a = torch.zeros(256, 256, device="cuda", dtype=torch.bfloat16)
        self.assertRaisesRegex(ValueError, "a is on .*:0 and b on host", pg.gemm, a, a.cpu())
        pg.gemm(a, a)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            a.fill_(1)
            self.assertTrue((pg.gemm(a, a) == 256).all().item())
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            d = pg.gemm(a, a, operands="e4m3:row")
        a.fill_(2)
        graph.replay()
        self.assertTrue((d == 1024).all().item())


class OnOtherGpuLibraries(unittest.TestCase):
    def check(self, name, module):
        if not has_gpu_in(name):
            self.skipTest(f"needs {name} with a GPU")
        library = importlib.import_module(module)
        a, b = integers(30, 64), integers(64, 20)
        first, second = library.asarray(a), library.asarray(b)
        results = [pg.gemm(x, second) for x in (first, pg.quantize(first, "mxfp8"))]
        for d in results:
            self.assertIs(type(d), type(first))
            np.testing.assert_array_equal(d.tolist(), a @ b)

    def test_cupy(self):
        self.check("cupy", "cupy")

    def test_jax(self):
        self.check("jax", "jax.numpy")


if __name__ == "__main__":
    unittest.main()
