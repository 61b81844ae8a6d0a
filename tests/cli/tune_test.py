"""`polygemm tune`, and the library's use of its file.

Without a GPU, POLYGEMM_MOCK names the stand-in for HIP's runtime.
"""

import os
import unittest
from pathlib import Path

from command import CommandTest

HAS_GPU = Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()
MOCK = os.environ.get("POLYGEMM_MOCK", "")
HEADING = (
    "# polygemm tuning, version 1\n"
    "m,n,k,batch,a_format,b_format,out_format,layout,accuracy,kernel,device\n"
)
KEY = "40,24,256,1,bf16,bf16,f32,rcr,standard"
PRODUCT = "--shape 40x24x256 --a-format bf16 --b-format bf16"


class Tuning(CommandTest):
    def setUp(self):
        super().setUp()
        if not HAS_GPU and not MOCK:
            self.skipTest("needs a GPU, or the stand-in for HIP")
        self.environment = {"POLYGEMM_TUNING": "t.csv"} | ({} if HAS_GPU else {"LD_PRELOAD": MOCK})
        self.file = self.folder / "t.csv"
        info = self.json_of("info", **self.environment)
        self.device = info["devices"][0]
        self.planned = self.plan()["kernel"]
        self.other = next(
            kernel["name"]
            for kernel in info["kernels"]
            if self.device["target"] in kernel["targets"]
            and ".bf16." in kernel["name"]
            and kernel["name"] != self.planned
        )

    def plan(self, product=PRODUCT):
        return self.json_of(f"plan {product}", **self.environment)

    def write(self, kernel, device=None):
        self.file.write_text(f"{HEADING}{KEY},{kernel},{device or self.device['name']}\n# end\n")

    def test_a_row_overrules_the_planner_for_its_product_and_device_alone(self):
        self.write(f"{self.other}/2")
        tuned = self.plan()
        self.assertEqual(tuned["kernel"], self.other)
        self.assertRegex(" ".join(tuned["steps"]), "2 slices.*tuned")
        for product in (PRODUCT.replace("40x", "41x"), f"{PRODUCT} --accuracy fast"):
            self.assertNotIn("tuned", " ".join(self.plan(product)["steps"]))
        self.write(self.other, "Another GPU, with a comma")
        self.assertEqual(self.plan()["kernel"], self.planned)

    def test_a_file_may_be_edited_by_hand(self):
        key = KEY.replace("bf16,bf16,f32", "bfloat16, torch.bfloat16, fp32")
        row = f"{key},{self.other},{self.device['name']}  # measured in May"
        self.file.write_text(f"\ufeff{HEADING}\n# The solver's products\n{row}\n\n# end\n\n")
        self.assertEqual(self.plan()["kernel"], self.other)

    def test_a_kernel_that_cannot_serve_gives_way_with_a_warning(self):
        for kernel in ("no.such.kernel", self.other.replace("bf16", "f16")):
            self.write(kernel)
            plan = self.plan()
            self.assertEqual(plan["kernel"], self.planned)
            self.assertIn(f"{kernel} of the tuning file is withdrawn", plan["warnings"][0])

    def test_a_damaged_or_foreign_file_is_ignored_and_never_replaced(self):
        self.write(self.other)
        whole = self.file.read_text()
        for text, words in [
            (whole.removesuffix("# end\n"), "cut short at line 4"),
            (whole.replace("40,24,", ""), "line 3"),
            (whole.replace("version 1", "version 2"), "has version 2"),
            ("\0" * 5000, "no tuning file"),
        ]:
            self.file.write_text(text)
            result = self.run_command(f"plan {PRODUCT}", **self.environment)
            self.assertRegex(result.stderr, f"POLYGEMM_TUNING is ignored: .*{words}")
            self.assertNotIn("tuned", result.stdout)
            self.assert_rejected("tune --shape 8x8x8 -o t.csv", words)
            self.assertEqual(self.file.read_text(), text)

    def test_tune_keeps_its_winner_and_the_rows_of_others(self):
        self.file.write_text(
            f"{HEADING}{KEY},stale,{self.device['name']}\n{KEY},kept,Other\n# end\n"
        )
        (row,) = self.json_of("tune --shape 40x24x256 --out-format f32", **self.environment)["rows"]
        candidates = row["candidates"]
        self.assertGreater(len(candidates), 2)
        self.assertEqual(candidates[0]["kernel"], self.planned)
        winner = candidates[row["winner"]]
        self.assertLessEqual(winner["seconds"], candidates[0]["seconds"])
        self.assertIn(f"{KEY},kept,Other", self.file.read_text())
        self.assertNotIn("stale", self.file.read_text())
        plan = self.plan()
        self.assertEqual(plan["kernel"], winner["kernel"].partition("/")[0])
        self.assertEqual("tuned" in plan["steps"][-1], row["winner"] > 0)

    def test_sparse_products_pointer_batches_and_groups_are_tuned_too(self):
        (self.folder / "s.csv").write_text("m,n,k,batch\n24,16,64,3\n")
        for flags, formats, layout in [
            ("--format bf16+2:4,bf16", "bf16+2:4,bf16", "rcr"),
            ("--batching pointers", "bf16,bf16", "rcr-pointers"),
            ("--batching groups", "bf16,bf16", "groups"),
        ]:
            with self.subTest(flags):
                key = f"24,16,64,3,{formats},f32,{layout},standard"
                self.file.write_text(f"{HEADING}{key},stale,{self.device['name']}\n# end\n")
                line = f"tune --shapes s.csv --out-format f32 {flags}"
                (row,) = self.json_of(line, **self.environment)["rows"]
                self.assertGreater(len(row["candidates"]), 1)
                self.assertNotIn("stale", self.file.read_text())


class BadInput(CommandTest):
    def test_is_named(self):
        self.assert_rejected("tune -o t.csv", "--shape")
        self.assert_rejected(
            "tune --shape 8x8x8 --format mxfp8 --batching groups -o t.csv", "a list"
        )
        self.assert_rejected("tune --shape 8x8x8", "--output is required")
        self.assert_rejected("tune --shape 8x8x8 --backend cpu -o t.csv", "needs a GPU")
        self.assert_rejected("tune --shape 8x8x8 -o missing/t.csv", "missing/t.csv")


if __name__ == "__main__":
    unittest.main()
