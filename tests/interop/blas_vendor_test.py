"""The drop-in in front of cuBLAS on a GPU, and in front of a stand-in for rocBLAS anywhere.

CUBLAS_CALLER and ROCBLAS_CALLER name the two builds of vendor/caller.cpp.
"""

import os
from pathlib import Path

from preloaded import PreloadedTest, main

CALLS = {"products": 5, "products_with_types": 3, "routines": 11, "factors_on_device": 1}


class Scenes:
    def call(self, scene, **settings):
        environment = self.settings(mock=self.mock, **settings)
        return self.run_program([self.caller, scene], environment).stdout.split()

    def test_every_form_is_taken_on_demand(self):
        for scene, count in CALLS.items():
            self.assertEqual(self.call(scene), ["right"] * count, scene)
            self.assertEqual(self.places(), {self.ours}, self.report.read_text())

    def test_the_report_has_each_calls_type_and_batch(self):
        self.call("products")
        found = {
            row["routine"]: (row["m"], row["n"], row["k"], row["batch"]) for row in self.rows()
        }
        batches = {"sgemm": "1", "zgemm": "1", "hgemm": "1", "cgemm": "3", "dgemm": "3"}
        self.assertEqual(found, {name: ("7", "5", "9", batch) for name, batch in batches.items()})
        self.assertIn("are predicted", self.report.read_text())

    def test_small_calls_stay_with_the_vendor(self):
        for scene, count in CALLS.items():
            self.assertEqual(self.call(scene, BLAS_THRESHOLD=None), [self.passed_on] * count)
            self.assertEqual(self.places(), {self.vendor})
        self.assertEqual(
            self.call("products", BLAS_THRESHOLD=None, REPORT=None), [self.passed_on] * 5
        )

    def test_a_captured_call_runs_only_when_its_graph_does(self):
        self.assertEqual(self.call("captured"), ["wrong", "right"])
        self.assertEqual(self.places(), {self.ours})

    def test_a_refused_call_goes_on_untouched(self):
        self.assertEqual(self.call("a_product_in_place"), [self.passed_on.replace("right", "0")])
        self.assertEqual(self.places(), {self.vendor})
        self.assertIn(f"a call stayed with {self.vendor}", self.report.read_text())

    def test_the_vendor_judges_odd_calls(self):
        # cuBLAS prints a complaint first.
        words = self.call("calls_for_the_vendor_to_judge")
        self.assertEqual(words[-len(self.judgements) :], self.judgements)


class Cublas(Scenes, PreloadedTest):
    caller, mock = os.environ.get("CUBLAS_CALLER"), None
    ours, vendor, passed_on, judgements = "cuda", "cublas", "right", ["7", "right"]

    def setUp(self):
        if not self.caller or not Path("/dev/nvidiactl").exists():
            self.skipTest("needs cuBLAS and an NVIDIA GPU")
        super().setUp()


class Rocblas(Scenes, PreloadedTest):
    caller, mock = os.environ.get("ROCBLAS_CALLER"), "mi300x"
    ours, vendor, passed_on, judgements = "hip", "rocblas", "2", ["2"] * 3

    def setUp(self):
        if not self.caller:
            self.skipTest("needs rocBLAS's header")
        super().setUp()


if __name__ == "__main__":
    main()
