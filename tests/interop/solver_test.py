"""The solver example, as a user runs it. SOLVER names the program."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

RANDOM = np.random.default_rng(2)


def run(*arguments):
    return subprocess.run(
        [os.environ["SOLVER"], *map(str, arguments)], capture_output=True, text=True, check=False
    )


def run_on(matrix, *formats):
    numbers = "\n".join(map(repr, matrix.T.ravel().tolist()))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.mtx"
        path.write_text(
            f"%%MatrixMarket matrix array real general\n{len(matrix)} {matrix.shape[1]}\n{numbers}"
        )
        return run(path, *formats)


class Solver(unittest.TestCase):
    def corrections_of(self, result):
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        rows = [line.split() for line in result.stdout.splitlines()[2:]]
        for row in rows:
            self.assertLess(float(row[3]), 16)
        return {row[0]: int(row[2]) for row in rows}

    def test_its_own_matrix_needs_refining_only_after_narrow_updates(self):
        result = run(601)
        self.assertNotIn("falling back", result.stdout)
        corrections = self.corrections_of(result)
        self.assertEqual(corrections["f64"], 0)
        self.assertTrue(
            0 < corrections["f32"] <= corrections["f16"] < corrections["bf16"] < 10, corrections
        )
        self.corrections_of(run(1))

    def test_a_harder_matrix_needs_more_refining_after_f16_than_after_f32(self):
        matrix = np.random.default_rng(3).standard_normal((300, 300)) + 20 * np.eye(300)
        corrections = self.corrections_of(run_on(matrix, "f16", "f32"))
        self.assertTrue(0 < corrections["f32"] < corrections["f16"] < 10, corrections)

    def test_a_general_matrix_with_rows_far_out_of_range(self):
        matrix = RANDOM.standard_normal((200, 200)) * np.exp2(RANDOM.integers(-200, 200, (200, 1)))
        np.fill_diagonal(matrix, 0)
        self.assertEqual(len(self.corrections_of(run_on(matrix))), 4)

    def test_a_matrix_that_cannot_be_refined_is_solved_in_fp64(self):
        u, _, v = np.linalg.svd(RANDOM.standard_normal((300, 300)))
        near_overflow = np.array([[6.1, 5.7], [3.3, -7.9]]) * 1e307
        for matrix in (u * np.logspace(0, -12, 300) @ v, near_overflow):
            result = run_on(matrix, "bf16", "f64")
            self.corrections_of(result)
            self.assertRegex(result.stdout, r"bf16 .* falling back to FP64\nf64 .* solved\n")

    def test_a_singular_matrix_is_reported(self):
        for matrix in (np.ones((40, 40)), np.zeros((3, 3))):
            result = run_on(matrix, "f16")
            self.assertEqual(result.returncode, 1)
            self.assertIn("singular", result.stdout)

    def test_bad_input(self):
        for result, words in [
            (run("missing.mtx"), "cannot open 'missing.mtx'"),
            (run(0), "from 1 to"),
            (run(8, "e4m3"), "use f16, bf16, f32 or f64"),
            (run_on(np.ones((2, 3))), "square"),
            (run_on(np.full((2, 2), np.nan)), "NaN"),
        ]:
            self.assertEqual(result.returncode, 2)
            self.assertIn(words, result.stderr)


if __name__ == "__main__":
    unittest.main()
