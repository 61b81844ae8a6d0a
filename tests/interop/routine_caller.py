"""What a program might do with the routines other than GEMM. A test runs one function in a process.

The data are small integers, and the checks use no BLAS.
"""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from blas_caller import PROCESS, OnDevice, exact, integers, misaligned


def fortran(name, *words, integer=ctypes.c_int):
    def address_of(word):
        if isinstance(word, np.ndarray):
            return ctypes.c_void_p(word.ctypes.data)
        if isinstance(word, OnDevice):
            return ctypes.c_void_p(word.address)
        if isinstance(word, str):
            return word.encode()
        return ctypes.byref(integer(word) if isinstance(word, int) else ctypes.c_double(word))

    PROCESS[name](*map(address_of, words))


def definite(side):
    root = integers(side, side)
    return np.asfortranarray(exact(root, root.T) + side * np.eye(side))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def numpy_routines():
    a, x = definite(30), integers(30, 4)
    np.testing.assert_array_equal(x.T @ x, exact(x.T, x))
    root = np.linalg.cholesky(a)
    assert_close(np.einsum("ik,jk", root, root), a)
    assert_close(np.linalg.solve(a, exact(a, x)), x)


def solve(name="dgesv_", integer=ctypes.c_int, side=12, place=lambda matrix: matrix):
    """Its rows come in the wrong order, so the pivots are known. One more must stay as it is."""
    a = np.asfortranarray((integers(side, side) + 9 * side * np.eye(side))[::-1])
    x = integers(side, 3)
    a, b = place(a), place(np.asfortranarray(exact(a, x), float))
    pivots, info = np.full(side + 1, -7, integer), np.full(2, -7, integer)
    fortran(name, side, 3, a, side, pivots, b, side, info, integer=integer)
    assert_close(b.fetch() if isinstance(b, OnDevice) else b, x)
    assert list(pivots) == [*(max(row, side + 1 - row) for row in range(1, side + 1)), -7]
    assert list(info) == [0, -7]


def every_name():
    for name in ("dgesv_", "scipy_dgesv_", "dgesv", "DGESV"):
        solve(name)
    for name in ("dgesv_64_", "scipy_dgesv_64_", "dgesv_64", "DGESV_64"):
        solve(name, ctypes.c_int64)
    for name in ("dgemm", "DGEMM", "dgemm_64", "DGEMM_64"):
        a, c = integers(3, 3), integers(3, 3)
        integer = ctypes.c_int64 if "64" in name else ctypes.c_int
        fortran(name, "N", "T", 3, 3, 3, 1.0, a, 3, a, 3, 0.0, c, 3, integer=integer)
        np.testing.assert_array_equal(c, exact(a, a.T))


def a_row_major_update_under_every_name():
    """Its alpha must be conjugated on the way to the column-major call."""
    wide = ("cblas_zher2k_64", "cblas_zher2k64_", "scipy_cblas_zher2k64_")
    for name in ("cblas_zher2k", "scipy_cblas_zher2k", *wide):
        n, k = map(ctypes.c_int64 if name in wide else ctypes.c_int, (3, 4))
        a, b = (np.ascontiguousarray(integers(3, 4) + 1j * integers(3, 4)) for _ in "ab")
        alpha, c = np.array([2 + 3j]), np.full((3, 3), 7 + 0j)
        half = alpha * np.einsum("ik,jk", a, b.conj())
        at = [ctypes.c_void_p(x.ctypes.data) for x in (alpha, a, b, c)]
        PROCESS[name](101, 121, 111, n, k, at[0], at[1], k, at[2], k, ctypes.c_double(0), at[3], n)
        np.testing.assert_array_equal(c, np.triu(half + half.conj().T) + np.tri(3, k=-1) * 7)


def with_a_wide_lapack():
    ctypes.CDLL(sys.argv[2])
    solve(integer=ctypes.c_int64)


def a_short_leading_dimension_without_a_namesake():
    ctypes.CDLL(sys.argv[2])
    a, pivots, info = definite(3), np.zeros(3, np.int64), np.zeros(1, np.int64)
    fortran("DGESV_64", 3, 1, a, 3, pivots, a, 2, info, integer=ctypes.c_int64)
    assert info == -7


def one_solve():
    solve(side=int(sys.argv[2]))


def misaligned_solve():
    solve(place=misaligned)


def solve_on_device_memory():
    solve(place=OnDevice)
    solve(place=lambda matrix: OnDevice(matrix, offset=4))


def solves_on_threads():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda side: solve(side=side), range(2, 10)))


def a_matrix_that_is_not_definite():
    a, b, info = definite(6), integers(6, 2), np.zeros(1, np.intc)
    a[3, 3] = -1
    before = b.copy()
    fortran("dposv_", "L", 6, 2, a, 6, b, 6, info)
    assert info == 4 and (b == before).all()


def a_triangular_solve_and_an_update():
    a, x, c = np.asfortranarray(np.triu(integers(5, 5), 1) + np.eye(5)), integers(3, 5), definite(3)
    b = np.asfortranarray(exact(x, a.T), float)
    fortran("dtrsm_", "r", "u", "t", "u", 3, 5, 1.0, a, 5, b, 3)
    expected = c + np.tril(exact(x, x.T))
    fortran("dsyrk_", "L", "N", 3, 5, 1.0, b, 3, 1.0, c, 3)
    assert_close(c, expected)


def small_solves_in_both_memories():
    """The first ones open the shortcut for small calls, which must not take the others."""
    solve()
    solve()
    solve_on_device_memory()


def transposes_by_copies(name="dcopy_", kind=np.float64):
    """Its lines are so long and so far apart that one thread is slow on any machine."""
    rows, pitch, cols = 1 << 15, 512, 40
    wide = np.zeros((rows, pitch), kind)
    wide[:, :cols] = expected = np.arange(rows * cols).reshape(rows, cols)
    turned = np.zeros((cols, rows), kind)
    for col in range(cols):
        fortran(name, rows, wide[:, col:], pitch, turned[col], 1)
    np.testing.assert_array_equal(turned.T, expected)
    for col in range(cols):
        fortran(name, rows, turned[col], 1, wide[:, cols + col :], pitch)
    np.testing.assert_array_equal(wide[:, cols : 2 * cols], expected)
    assert not wide[:, 2 * cols :].any()


def copies_under_every_name():
    for name, kind, integer in (
        ("scopy_64_", np.float32, ctypes.c_long),
        ("scipy_ccopy_", np.complex64, ctypes.c_int),
        ("scipy_dcopy_64_", np.float64, ctypes.c_long),
        ("zcopy_", np.complex128, ctypes.c_int),
    ):
        x, y = np.arange(1, 7).astype(kind), np.zeros(7, kind)
        fortran(name, 3, x, -2, y, 3, integer=integer)
        fortran(name, 0, x, 1, y, 1, integer=integer)
        fortran(name, 2, x, 0, y[1:], 1, integer=integer)
        assert list(y) == [5, 1, 1, 3, 0, 0, 1], (name, y)


def transposes_around_a_fork():
    transposes_by_copies()
    if (child := os.fork()) == 0:
        transposes_by_copies("zcopy_", np.complex128)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
