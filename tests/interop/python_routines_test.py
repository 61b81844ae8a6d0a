"""The Python package's routines other than GEMM, against NumPy."""

import importlib.util
import itertools
import pickle
import unittest

import numpy as np
import polygemm as pg

RANDOM = np.random.default_rng(5)
DTYPES = (np.float32, np.float64, np.complex64, np.complex128)
OPERATIONS = {"N": lambda x: x, "T": np.transpose, "C": lambda x: x.conj().T}


def integers(*shape, dtype=np.float64):
    """Read-only, so that asking to overwrite them is an error."""
    real, imaginary = RANDOM.integers(-4, 5, (2, *shape))
    array = (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)
    array.flags.writeable = False
    return array


def definite(order, dtype=np.float64):
    root = integers(order, order, dtype=dtype)
    return root @ root.conj().T + 50 * np.eye(order, dtype=dtype)


def half(x, lower, other=0):
    return np.where(np.tri(len(x), dtype=bool) if lower else np.tri(len(x), dtype=bool).T, x, other)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class Routines(unittest.TestCase):
    def assert_near(self, found, expected, dtype=np.float64):
        self.assertEqual((found.dtype, found.shape), (dtype, expected.shape))
        tolerance = 200 * np.finfo(dtype).eps * np.abs(expected).max()
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)

    def test_updates(self):
        for dtype, lower in itertools.product(DTYPES, (True, False)):
            with self.subTest(dtype=dtype, lower=lower):
                a, b, c = (
                    integers(5, 3, dtype=dtype),
                    integers(5, 3, dtype=dtype),
                    definite(5, dtype),
                )
                ab, abh = a @ b.T, a @ b.conj().T
                for found, whole, other in [
                    (pg.syrk(a, lower=lower), a @ a.T, 0),
                    (pg.herk(a, trans="C", alpha=2, lower=lower), 2 * a.conj().T @ a, 0),
                    (pg.syr2k(a.T, b.T, c, trans="T", lower=lower), ab + ab.T + c, c),
                    (pg.her2k(a, b, c, beta=-2, lower=lower), abh + abh.conj().T - 2 * c, c),
                ]:
                    self.assert_near(found, half(whole, lower, other), dtype)

    def test_symmetric_products(self):
        a, b, c = definite(4, complex), integers(4, 3, dtype=complex), integers(3, 4, dtype=complex)
        self.assert_near(pg.symm(half(a, True, np.nan), b), half(a, True, a.T) @ b, complex)
        found = pg.hemm(half(a, False, np.nan), b.T, c, alpha=1j, side="right", lower=False)
        self.assert_near(found, 1j * b.T @ a + c, complex)

    def test_triangles(self):
        a, b = definite(4, complex) / 64, integers(4, 4, dtype=complex)
        choices = itertools.product(("left", "right"), (True, False), OPERATIONS, (False, True))
        for side, lower, trans, is_unit in choices:
            keywords = {"side": side, "lower": lower, "trans": trans, "unit_diagonal": is_unit}
            with self.subTest(**keywords):
                meant = OPERATIONS[trans](half(a, lower))
                if is_unit:
                    np.fill_diagonal(meant, 1)
                for x in (b, b[0]):
                    product = pg.trmm(a, x, alpha=2j, **keywords)
                    self.assert_near(
                        product, 2j * (meant @ x if side == "left" else x @ meant), complex
                    )
                    self.assert_near(pg.trsm(a, product, alpha=-0.5j, **keywords), x, complex)

    def test_cholesky(self):
        for dtype, lower, order in itertools.product(DTYPES, (True, False), (1, 7)):
            with self.subTest(dtype=dtype, lower=lower, order=order):
                a, x = definite(order, dtype), integers(order, 2, dtype=dtype)
                stored, root = half(a, lower, np.nan), np.linalg.cholesky(a)
                factor = pg.potrf(stored, lower=lower)
                self.assert_near(factor, root if lower else root.conj().T, dtype)
                self.assert_near(pg.potrs(factor, a @ x, lower=lower), x, dtype)
                self.assert_near(pg.posv(stored, a @ x[:, 0], lower=lower), x[:, 0], dtype)

    def test_lu(self):
        for dtype in DTYPES:
            with self.subTest(dtype=dtype):
                a, x = definite(7, dtype)[::-1], integers(7, 2, dtype=dtype)
                self.assert_near(pg.gesv(a, a @ x), x, dtype)
                for trans, operation in OPERATIONS.items():
                    self.assert_near(
                        pg.getrs(*pg.getrf(a), operation(a) @ x, trans=trans), x, dtype
                    )
        factors, pivots = pg.getrf(np.array([[1.0, 3], [2, 4], [0, 2]]))
        self.assertEqual(factors.tolist(), [[2, 4], [0, 2], [0.5, 0.5]])
        self.assertEqual(pivots.tolist(), [2, 3])
        self.assertEqual(pg.gesv(np.ones((0, 0)), np.ones((0, 2))).shape, (0, 2))

    def test_mixed_solves(self):
        a, x = definite(20), RANDOM.standard_normal(20)
        for solve, scale in itertools.product((pg.posv_mixed, pg.gesv_mixed), (1, 2.0**200)):
            with self.subTest(solve=solve.__name__, scale=scale):
                given = scale * a
                result = solve(given, given @ x)
                self.assert_near(result.x, x)
                self.assertEqual(
                    (result.refinements > 0, result.fell_back), (scale == 1, scale > 1)
                )
                np.testing.assert_array_equal(given, scale * a)

    def test_only_what_is_asked_for_is_overwritten(self):
        a, x = definite(4), integers(4, 2)
        given, b = np.asfortranarray(a), a @ x
        self.assert_near(pg.gesv(OnlyDLPack(given), OnlyDLPack(b)), x)
        np.testing.assert_array_equal(given, a)
        np.testing.assert_array_equal(b, a @ x)
        self.assertIs(pg.posv(given, b, overwrite_a=True, overwrite_b=True), b)
        self.assert_near(b, x)
        self.assert_near(given, half(np.linalg.cholesky(a), True, a))
        c = a.copy()
        self.assertIs(pg.syrk(x, c, overwrite_c=True), c)
        self.assert_near(c, half(a + x @ x.T, True, a))
        self.assertIs(pg.potrf(c, overwrite_a=True), c)
        np.testing.assert_array_equal(np.triu(c, 1), np.triu(a, 1))

    def test_a_copy_keeps_special_numbers_in_the_other_triangle(self):
        for special in (np.inf, np.nan, 5e-324, complex(np.inf, 1)):
            c = np.array([[1, special], [1, 1]])
            np.testing.assert_array_equal(
                pg.syrk(np.ones((2, 1), c.dtype), c), [[2, special], [2, 2]]
            )

    def test_options_reach_the_products(self):
        a = np.full((1, 1), 257, np.float32)
        self.assertEqual((pg.syrk(a), pg.syrk(a, operands="bf16")), (257**2, 256**2))

    def test_a_bad_pivot_raises(self):
        a, b = np.array([[1.0, 2], [2, 4]]), np.ones(2)
        solves = (pg.posv, pg.gesv, pg.posv_mixed, pg.gesv_mixed)
        for routine, *rest in [(pg.potrf,), (pg.getrf,), *((solve, b) for solve in solves)]:
            words = "not positive definite" if routine.__name__[0] == "p" else "singular"
            with self.assertRaisesRegex(np.linalg.LinAlgError, words) as caught:
                routine(a, *rest)
            self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).info, 2)

    def test_bad_input(self):
        a, b, pivots = definite(3), integers(3, 2), np.arange(3, dtype=np.int32)
        for error, words, call in [
            (TypeError, "one dtype", lambda: pg.gesv(a, b.astype(np.float32))),
            (TypeError, "dtype float16", lambda: pg.potrf(a.astype(np.float16))),
            (TypeError, "no keyword 'side'", lambda: pg.syrk(a, side="left")),
            (TypeError, "True or False", lambda: pg.potrf(a, lower="U")),
            (TypeError, "vector of int32", lambda: pg.getrs(a, pivots.astype(np.int64), b)),
            (ValueError, "from 1 to 3", lambda: pg.getrs(a, pivots, b)),
            (ValueError, "there are 2 pivots", lambda: pg.getrs(a, pivots[1:], b)),
            (ValueError, "rank 3", lambda: pg.potrf(a[None])),
            (ValueError, "B is 2x3", lambda: pg.trsm(a, b.T, lower=True)),
            (ValueError, "'left' or 'right'", lambda: pg.symm(a, b, side="lower")),
            (ValueError, "no c", lambda: pg.syrk(a, beta=2)),
            (ValueError, "writable", lambda: pg.gesv(a, b, overwrite_b=True)),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                call()

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_tensors_stay_on_their_device(self):
        torch = importlib.import_module("torch")
        a, x = definite(6, complex), integers(6, 2, dtype=complex)
        for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
            given, b = (torch.tensor(y, device=device) for y in (a.conj(), a @ x))
            for found, expected in [
                (pg.potrf(given.conj()), np.linalg.cholesky(a)),
                (pg.getrs(*pg.getrf(given.conj()), b), x),
                (pg.herk(b), np.tril(a @ x @ (a @ x).conj().T)),
            ]:
                self.assertEqual(found.device, given.device)
                self.assert_near(found.cpu().numpy(), expected, complex)
            version = b._version
            pg.posv(given, b, overwrite_b=True)
            self.assertGreater(b._version, version)


if __name__ == "__main__":
    unittest.main()
