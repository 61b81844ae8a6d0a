"""tools/refit, and the library's use of a table of costs.

Without a GPU, POLYGEMM_MOCK names the stand-in for HIP's runtime.
"""

import json
import math
import os
import random
import re
import shlex
import subprocess
import sys
import unittest
from itertools import islice
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools/refit"), str(ROOT / "tests/cli")]

from command import CommandTest  # noqa: E402
from cost_file import constants_of, with_values  # noqa: E402
from timings import (  # noqa: E402
    Product,
    Programs,
    Timed,
    draw_products,
    load,
    question,
    save,
    without_widening,
)

COSTS = (ROOT / "core/targets/costs.ini").read_text()
PROGRAMS = Programs(Path(CommandTest.command).parent)
HAS_GPU = Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()
MOCK = os.environ.get("POLYGEMM_MOCK", "")


def synthetic_timings(target, costs):
    """What a GPU that follows `costs`, but for 1% of noise, would measure for BF16."""
    kernels = [
        kernel["name"]
        for kernel in PROGRAMS.json_of("info")["kernels"]
        if target in kernel["targets"] and re.search(r"mma\.bf16(-gather)?\.", kernel["name"])
    ]
    noise = random.Random(2)
    all_timed = []
    for product in islice((each for each in draw_products(1, 16384) if each.format == "bf16"), 40):
        questions = [question(target, product, kernel) for kernel in kernels]
        seconds = {
            kernel: predicted * noise.gauss(1, 0.01)
            for predicted, kernel, _ in PROGRAMS.predict(questions, costs)
            if not math.isnan(predicted)
        }
        all_timed.append(Timed(target, product, seconds))
    return all_timed


class Refit(CommandTest):
    def refit(self, line, status=0, **environment):
        script = ROOT / "tools/refit/refit.py"
        result = subprocess.run(
            [sys.executable, script, "--bin", PROGRAMS.folder, "-o", "new.ini", *shlex.split(line)],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def recover(self, target, architecture, factors, patterns):
        """Returns the new table's text."""
        old = constants_of(COSTS, architecture)
        true = old | {key: old[key] * factor for key, factor in factors.items()}
        costs = with_values(COSTS, architecture, {key: str(true[key]) for key in factors})
        save(self.folder / "t.json", "A made-up GPU", synthetic_timings(target, costs))
        report = self.refit(f"--from t.json --only {' '.join([*factors, *patterns])}").stdout
        text = (self.folder / "new.ini").read_text()
        for key, value in constants_of(text, architecture).items():
            self.assertAlmostEqual(value / true[key], 1, delta=0.05, msg=key)
        before, after = (
            [float(each) for each in re.findall(r"([\d.]+)%", line)]
            for line in re.findall("^held out.*", report, re.MULTILINE)
        )
        self.assertGreater(before[1], 10)
        self.assertLess(after[1], 2.5)
        self.assertLess(after[2], 1)
        return text

    def test_it_recovers_the_constants_that_made_the_timings(self):
        factors = {
            "wgmma.n128.step_cycles": 1.4,
            "wgmma.start_cycles": 1.8,
            "host.time_per_launch": 1.3,
            "direct.step_latency_cycles": 0.6,
            "gather.step_latency_cycles": 1.5,
        }
        text = self.recover("h100", "sm_90", factors, ["wgmma.n256.step_cycles", "skinny.*"])
        # No timing depends on these.
        self.assertIn(re.search("\nskinny.tile_latency_cycles.*\n", COSTS)[0], text)
        self.assertEqual(re.findall("#.*", text), re.findall("#.*", COSTS))

    def test_an_architecture_that_borrowed_gets_its_own_values_and_the_lender_keeps_its(self):
        factors = {"mma.f16_rate": 0.7, "mma.tile_latency_cycles": 1.6}
        text = self.recover("a100", "sm_80", factors, [])
        for other in ("sm_90", "sm_86"):
            self.assertEqual(constants_of(text, other), constants_of(COSTS, other))
        self.assertRegex(text, r"\[sm_80\]\nsource = fitted to .* on A made-up GPU\nlike = sm_90\n")

    def test_kernels_of_a_wider_format_are_left_out_of_the_fit(self):
        own = {"wgmma.bf16.128x64/1": 2, "mma.bf16.16x16.sm90/2": 3}
        timed = Timed(
            "h100", Product(64, 64, 640, 1, "bf16", "nn"), own | {"wgmma.tf32.64x64/1": 1}
        )
        self.assertEqual(without_widening(PROGRAMS, timed).seconds, own)

    def test_it_times_every_candidate_and_never_replaces_timings(self):
        if not HAS_GPU and not MOCK:
            self.skipTest("needs a GPU, or the stand-in for HIP")
        environment = {} if HAS_GPU else {"LD_PRELOAD": MOCK}
        line = "--count 2 --longest-side 32 --time-only --save t.json"
        self.assertNotIn("left out", self.refit(line, **environment).stderr)
        _, all_timed = load(self.folder / "t.json")
        self.assertEqual([each.product for each in all_timed], [*islice(draw_products(1, 32), 2)])
        for timed in all_timed:
            self.assertGreater(len(timed.seconds), 1)
            self.assertTrue(all("/" in kernel for kernel in timed.seconds))
        self.assertIn("holds earlier timings", self.refit(line, 2, **environment).stderr)
        self.assertEqual(load(self.folder / "t.json")[1], all_timed)

    def test_bad_input_is_refused_and_the_old_table_stays(self):
        products = list(islice(draw_products(1, 64), 4))
        for name, target, seconds in [("h", "h100", 1), ("a", "a100", 1), ("zero", "h100", 0)]:
            timed = [Timed(target, product, {"gone/1": seconds}) for product in products]
            save(self.folder / name, "GPU", timed)
        whole = (self.folder / "h").read_text()
        (self.folder / "cut").write_text(whole[:-20])
        (self.folder / "newer").write_text(json.dumps(json.loads(whole) | {"version": 2}))
        (self.folder / "new.ini").write_text("earlier")
        for line, words in [
            ("--from missing", "missing"),
            ("--from cut", "no whole file of timings"),
            ("--from newer", "of version 1"),
            ("--from zero", "no whole file of timings"),
            ("--from h a", "fit each alone"),
            ("--from h --only 'mfma.*'", "no constant of sm_90 matches"),
            ("--from h", "there is no kernel 'gone'"),
        ]:
            with self.subTest(line):
                self.assertIn(words, self.refit(line, 2).stderr)
                self.assertEqual((self.folder / "new.ini").read_text(), "earlier")


class TableOfCosts(CommandTest):
    def plan(self, target, costs):
        (self.folder / "costs.ini").write_text(costs)
        line = f"plan --target {target} --shape 4096x4096x4096 --a-format f16 --b-format f16 --json"
        result = self.run_command(line, POLYGEMM_COSTS="costs.ini")
        return json.loads(result.stdout)["predicted_seconds"], result.stderr

    def test_a_value_reaches_its_architecture_and_those_that_borrow_it(self):
        for target, is_slower in [("a40", True), ("l40s", True), ("a100", False)]:
            usual, _ = self.plan(target, COSTS)
            seconds, warnings = self.plan(target, "[sm_86]\nmma.f16_rate = 90\n")
            self.assertEqual(warnings, "")
            self.assertTrue(seconds > 2 * usual if is_slower else seconds == usual, target)

    def test_a_file_that_is_not_sound_is_ignored_as_a_whole(self):
        usual, _ = self.plan("a40", COSTS)
        for line, words in [
            ("mma.f17_rate = 1", "no constant 'mma.f17_rate' for sm_86"),
            ("mma.f32_rate = 0", "from 0.001 to 1e9"),
            ("like = sm_80", "cannot change which table"),
            ("[sm_1]", "no table 'sm_1'"),
        ]:
            seconds, warnings = self.plan("a40", f"[sm_86]\nmma.f16_rate = 90\n{line}\n")
            self.assertEqual(seconds, usual)
            self.assertRegex(warnings, f"POLYGEMM_COSTS is ignored: 'costs.ini' line 3: .*{words}")

    def test_every_architecture_of_the_catalogue_has_a_table(self):
        for target in self.json_of("targets")["targets"]:
            self.assertIn(f"\n[{target['architecture']}]\nsource = ", COSTS)


if __name__ == "__main__":
    unittest.main()
