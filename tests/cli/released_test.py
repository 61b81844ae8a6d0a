"""Files that earlier releases wrote still give the same values.

POLYGEMM_RELEASED_FILES names a folder that has one for each release. A skip of any part makes the
whole a skip, so that CI notices it.
"""

import csv
import json
import os
import shutil
import sys
import unittest
from pathlib import Path

import numpy as np
from command import CommandTest

RELEASE = Path(os.environ["POLYGEMM_RELEASED_FILES"]) / "0b16e21"
HAS_GPU = Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()
MOCK = os.environ.get("POLYGEMM_MOCK", "")
SKIPPED = 77


class Released(CommandTest):
    def setUp(self):
        super().setUp()
        for path in RELEASE.iterdir():
            shutil.copyfile(path, self.folder / path.name)

    def assert_same_bits(self, name):
        got, expected = (np.load(self.folder / each) for each in ("d.npy", name))
        self.assertEqual((got.dtype, got.shape), (expected.dtype, expected.shape), name)
        self.assertEqual(got.tobytes(), expected.tobytes(), name)

    def table(self, name):
        lines = (self.folder / name).read_text().splitlines()
        return list(csv.DictReader(line for line in lines if not line.startswith("#")))

    def test_no_file_goes_untested(self):
        names = {path.name for path in RELEASE.iterdir()}
        stems = [path.stem for path in RELEASE.glob("*.safetensors")]
        self.assertTrue(stems)
        tested = {f"{stem}.{ending}" for stem in stems for ending in ("safetensors", "npy")}
        tested |= {f"reproducible_{role}.npy" for role in "abd"}
        tested |= {"results.json", "tuning.csv", "devices.ini", "blas-report.csv"}
        self.assertEqual(names, tested)

    def test_quantised_matrices(self):
        for path in RELEASE.glob("*.safetensors"):
            for backend in ("", "--backend cpu"):
                self.run_command(f"dequantize {path.name} -o d.npy {backend}")
                self.assert_same_bits(f"{path.stem}.npy")

    def test_a_reproducible_product(self):
        line = "gemm reproducible_a.npy reproducible_b.npy --accuracy reproducible -o d.npy"
        for backend in ("", "--backend cpu", "--backend systolic"):
            self.run_command(f"{line} {backend}")
            self.assert_same_bits("reproducible_d.npy")

    def test_benchmark_results(self):
        results = json.loads((self.folder / "results.json").read_text())
        self.run_command("report results.json -o r.csv")
        lines = {line["format"]: line for line in self.table("r.csv")}
        self.assertEqual(len(lines), len(results["rows"]))
        for row in results["rows"]:
            line = lines[row["format"]]
            for key in ("m", "n", "k", "batch", "kernel", "peer"):
                self.assertEqual(line[key], str(row[key]))
            for column, key, digits in [
                ("measured_tflops", "tflops", 6),
                ("measured_error", "worst_error", 3),
                ("peer_tflops", "peer_tflops", 6),
                ("spread", "spread", 6),
            ]:
                self.assertEqual(float(line[column]), float(f"{row[key]:.{digits}g}"), column)

    def test_devices(self):
        (target,) = self.json_of("targets h100-pcie --devices devices.ini")["targets"]
        self.assertEqual((target["product"], target["processors"]), ("NVIDIA H100 PCIe", 114))
        for form in ("bf16", "f16"):
            line = f"plan --shape 4096x4096x4096 --a-format {form} --b-format {form}"
            plan = self.json_of(f"{line} --target h100-pcie", POLYGEMM_DEVICES="devices.ini")
            self.assertAlmostEqual(plan["peak_tflops"], 114 * 4096 * 1620e6 / 1e12)
            self.assertAlmostEqual(plan["ridge"], plan["peak_tflops"] * 1e12 / 2039e9)

    def test_a_report_of_blas_calls(self):
        self.run_command("bench --shapes blas-report.csv --backend cpu --no-energy -o r.json")
        rows = json.loads((self.folder / "r.json").read_text())["rows"]
        self.assertEqual(
            [[row[key] for key in ("format", "m", "n", "k", "layout", "checked")] for row in rows],
            [[form, 100, 300, 200, "nn", True] for form in ("f32", "f64")],
        )

    @unittest.skipUnless(HAS_GPU or MOCK, "needs a GPU, or the stand-in for HIP")
    def test_tuning(self):
        environment = {"POLYGEMM_TUNING": "tuning.csv"} | ({} if HAS_GPU else {"LD_PRELOAD": MOCK})
        device = self.json_of("info", **environment)["devices"][0]
        # A row serves only a device of its name, so it gets the name of the one that is here.
        (row,) = self.table("tuning.csv")
        file = self.folder / "tuning.csv"
        file.write_text(file.read_text().replace(row["device"], device["name"]))
        line = "plan --shape {m}x{n}x{k} --a-format {a_format} --b-format {b_format}"
        plan = self.json_of(f"{line} --out-format {{out_format}}".format(**row), **environment)
        if device["target"] == "sm_90":
            self.assertEqual(plan["kernel"], row["kernel"].partition("/")[0])
            self.assertIn("tuned", " ".join(plan["steps"]))
        else:
            self.assertIn(f"{row['kernel']} of the tuning file", " ".join(plan["warnings"]))


if __name__ == "__main__":
    if not RELEASE.is_dir():
        print(f"skipped: there is no {RELEASE}; set POLYGEMM_RELEASED_FILES")
        sys.exit(SKIPPED)
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else SKIPPED if result.skipped else 0)
