"""The commands of the backends that run on the CPU."""

import csv
import json
import os
import pty
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from command import CommandTest

RANDOM = np.random.default_rng(7)
CAPTURES = Path(os.environ.get("POLYGEMM_TEST_DATA", "")) / "mma-captures"


class Cycles(CommandTest):
    def test_the_breakdown_accounts_for_every_cycle(self):
        found = self.json_of("systolic --target tpu-v4 --shape 1000x1000x1000")
        self.assertAlmostEqual(found["peak_tflops"], 275.2512)
        self.assertEqual(found["derivation"], "closed")
        self.assertAlmostEqual(found["utilization"], 1e9 / (8 * 128 * 128) / found["cycles"])
        self.assertAlmostEqual(sum(found["breakdown"].values()), found["cycles"])
        text = self.run_command("systolic --target tpu-v4 --shape 1000x1000x1000").stdout
        for words in [str(found["cycles"]), "padding", "fill and drain", "weight loads", "memory"]:
            self.assertIn(words, text)

    def test_an_open_chip_shows_no_clock(self):
        line = "systolic --target tpu-v6e --shape 4096x4096x4096"
        found = self.json_of(line)
        self.assertEqual((found["derivation"], found["clock_mhz"]), ("open", None))
        work = found["predicted_seconds"] * found["utilization"] * 918e12
        self.assertAlmostEqual(work / (2 * 4096**3), 1)
        self.assertNotIn("Hz", self.run_command(f"{line} --svg w.svg").stdout)
        self.assertNotIn("Hz", (self.folder / "w.svg").read_text())

    def test_any_array_and_clock(self):
        found = self.json_of("systolic --shape 90x8x4 --array 4x8 --arrays 1 --clock 500 --step")
        self.assertAlmostEqual(found["peak_tflops"], 2 * 4 * 8 * 500e6 / 1e12)
        self.assertIsNone(found["published_tflops"])
        self.assertEqual(found["cycles"], 4 + 90 + 4 + 8 - 2)
        self.assertEqual(found["stepped"]["cycles"], found["cycles"])
        self.assertIs(found["stepped"]["same_bits"], True)

    def test_the_picture_is_small_whatever_the_shape(self):
        for flags in ["1x1x1 --array 1x1", "7x9x20 --array 4x6", "100000x100000x100000"]:
            self.run_command(f"systolic --svg w.svg --shape {flags}")
            picture = ElementTree.parse(self.folder / "w.svg").getroot()
            self.assertTrue(picture.findall("{*}polygon"))
            self.assertLess((self.folder / "w.svg").stat().st_size, 600_000)

    def test_bad_input(self):
        for flags, words in [
            ("--shape 8x8x8 --target h100", "no systolic arrays"),
            ("--shape 8x0x8", "nothing to time"),
            ("--shape 8x8x8 --array 128", "RxC"),
            ("--shape 8x8x8 --array 0x4", "the array is 0x4"),
            ("--shape 8x8x8 --clock -1", "positive"),
            ("--shape 8x8x8 --target tpu-7x --arrays 2", "give it a clock"),
            ("--shape 8x8x8 --format c32", "c32"),
            ("--shape 8x8x8 --format i32", "i32"),
        ]:
            with self.subTest(flags=flags):
                self.assert_rejected(f"systolic {flags} --svg d.npy", words)

    def test_a_long_stepped_run_shows_progress_on_a_terminal(self):
        terminal, its_end = pty.openpty()
        self.addCleanup(os.close, terminal)
        line = [self.command, "systolic", "--shape", "8192x1024x1024", "--step"]
        with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=its_end) as process:
            os.close(its_end)
            shown = b""
            while b"s left" not in shown:
                shown += os.read(terminal, 1024)
            process.kill()
        self.assertRegex(shown.decode(), r"stepping \.\.\. \d+\.\d%")


class Products(CommandTest):
    def setUp(self):
        super().setUp()
        self.a = RANDOM.standard_normal((40, 300), np.float32)
        self.b = RANDOM.standard_normal((300, 20), np.float32)
        self.save(a=self.a, b=self.b)

    def test_stepping_writes_the_same_product(self):
        for target in ["tpu-v2", "a100"]:
            line = f"a.npy b.npy --a-format bf16 --b-format mxfp4 --target {target}"
            functional = self.product(f"{line} --backend systolic")
            stepped = self.product(f"{line} --step --array 8x16 --arrays 2")
            self.assertEqual(stepped.tobytes(), functional.tobytes())

    def test_a_gpu_kernel_is_replayed_by_name(self):
        line = "a.npy b.npy --a-format bf16 --b-format bf16 --kernel mfma.bf16.128x128.gfx942"
        emulated = self.product(f"{line} --backend hip-emulated")
        self.assertEqual(self.product(f"{line} --backend systolic").tobytes(), emulated.tobytes())
        self.assert_rejected(f"gemm {line} --backend systolic --target h100 -o d.npy", "gfx942")

    def test_a_gpu_target_on_the_cpu_points_to_the_model(self):
        self.assert_rejected("gemm a.npy b.npy --backend cpu --target a100 -o d.npy", "systolic")

    def test_without_a_blas_the_systolic_backend_serves(self):
        line = "gemm a.npy b.npy --backend cpu --check -o d.npy"
        for blas, words in [("none", "is none"), ("libm.so.6", "no cblas"), ("./x.so", "x.so")]:
            self.assertEqual(self.json_of(line, POLYGEMM_BLAS=blas)["backend"], "systolic")
            notes = self.json_of("info", POLYGEMM_BLAS=blas)["notes"]
            self.assertIn(words, notes[-1])
        named = self.run_command(f"{line} --kernel blas.f32", status=2, POLYGEMM_BLAS="none")
        self.assertIn("BLAS", named.stderr)
        timed = self.run_command("bench --backend cpu --peer", status=2, POLYGEMM_BLAS="none")
        self.assertIn("BLAS", timed.stderr)

    def test_the_benchmark_has_the_blas_as_its_peer(self):
        devices = [device["backend"] for device in self.json_of("info")["devices"]]
        if "cpu" not in devices:
            self.skipTest("needs a BLAS")
        for flags in ["--backend cpu --layout left", "--backend systolic --target tpu-v4"]:
            formats = "--format f64 --format mxfp4"
            self.run_command(f"bench {flags} --shape 70x50x64 {formats} --peer -o r.json")
            rows = json.loads((self.folder / "r.json").read_text())["rows"]
            self.assertEqual(["in f32" in row["peer"] for row in rows], [False, True])
            self.assertTrue(all(row["checked"] and row["peer_tflops"] > 0 for row in rows))


@unittest.skipUnless(CAPTURES.is_dir(), "needs POLYGEMM_TEST_DATA")
class Captures(CommandTest):
    def test_a_batch_of_inner_products_gives_the_recorded_sums(self):
        decoders = {
            "fp16": lambda codes: codes.astype(np.uint16).view(np.float16),
            "bf16": lambda codes: (codes << 16).view(np.float32),
            "tf32": lambda codes: codes.view(np.float32),
        }
        paths = [path for name in decoders for path in CAPTURES.glob(f"*_{name}.csv")]
        self.assertEqual(len(paths), 19)
        for path in paths:
            gpu, name = path.stem.split("_")
            rows = list(csv.DictReader(path.read_text().splitlines()))
            a, b, c, d = (
                np.array([[int(code, 16) for code in row[key].split()] for row in rows], np.uint32)
                for key in ["a", "b", "c32", "d32"]
            )
            decode = decoders[name]
            self.save(a=decode(a)[:, None], b=decode(b)[..., None], c=c.view(np.float32)[..., None])
            target = {"a2": "sm_86", "ada": "rtx4090"}.get(gpu, gpu)
            form = name.replace("fp16", "f16")
            sums = self.product(
                f"a.npy b.npy --c c.npy --beta 1 --a-format {form} --b-format {form} "
                f"--backend systolic --target {target}"
            )
            np.testing.assert_array_equal(sums.view(np.uint32)[:, 0], d, path.name)


if __name__ == "__main__":
    unittest.main()
