"""The command that measures the accuracy ladder."""

import unittest
from xml.etree import ElementTree

from command import CommandTest

LADDER = "ladder --backend cpu --shape 24x20x96"
KINDS_OF_DATA = ["well_scaled", "badly_scaled"]
LEVELS = ["standard", "reproducible", "native"]


def labels_of(rungs, element):
    return [rung["label"] for rung in rungs if rung["format"] == element]


class Ladder(CommandTest):
    def assert_within_bounds(self, found):
        for data in KINDS_OF_DATA:
            for rung in found[data]:
                with self.subTest(data=data, rung=rung):
                    self.assertIs(rung["checked"], True)
                    self.assertGreater(rung["worst_error"], 0)
                    bound = rung["error_bound"] + rung["output_rounding"]
                    self.assertLessEqual(rung["worst_error"], bound)

    def test_every_rung_is_timed_and_within_its_bound(self):
        found = self.json_of(LADDER)
        self.assertEqual(list(found), ["device", "backend", "target", *"mnk", *KINDS_OF_DATA])
        self.assertEqual([found[extent] for extent in "mnk"], [24, 20, 96])
        self.assert_within_bounds(found)
        for data in KINDS_OF_DATA:
            self.assertEqual(labels_of(found[data], "f64")[-3:], LEVELS)
            self.assertEqual(labels_of(found[data], "f32"), ["fast", *LEVELS])
            for rung in found[data]:
                self.assertLessEqual({"accuracy", "method", "emulation", "kernel"}, set(rung))
                self.assertAlmostEqual(rung["tflops"] * rung["seconds"] / (2e-12 * 24 * 20 * 96), 1)
        self.assertNotEqual(*(found[data][-1]["worst_error"] for data in KINDS_OF_DATA))

    def test_only_the_tightest_tolerance_of_a_route_stays(self):
        rungs = self.json_of(LADDER)["well_scaled"]
        tolerances = [rung for rung in rungs if rung["accuracy"][0].isdigit()]
        routes = [(rung["method"], rung["kernel"]) for rung in tolerances]
        self.assertEqual(len(routes), len(set(routes)))
        self.assertLess(float(tolerances[-1]["accuracy"]), 2 * 96 * 2**-53)

    def test_a_tolerance_is_labelled_by_its_method(self):
        found = self.json_of(LADDER, POLYGEMM_EMULATION="residues")
        self.assert_within_bounds(found)
        tolerances = [rung for rung in found["well_scaled"] if rung["accuracy"][0].isdigit()]
        self.assertGreater(len(tolerances), 4)
        for rung in tolerances:
            self.assertEqual(rung["label"], f"{rung['products']} moduli")

    def test_a_refused_rung_is_left_out(self):
        found = self.json_of(LADDER, POLYGEMM_EMULATION="parts")
        labels = [rung["label"] for rung in found["well_scaled"]]
        self.assertIn("2 x f16", labels)
        self.assertNotIn("reproducible", labels)

    def test_a_plan_names_its_narrow_element_where_the_labels_look(self):
        line = "plan --target h100 --shape 8192x8192x8192 --a-format f64 --b-format f64"
        if all(kernel["backend"] != "cuda" for kernel in self.json_of("info")["kernels"]):
            self.skipTest("built without the CUDA backend")
        for accuracy, element in [(0.5, "e4m3"), (0.01, "f16")]:
            steps = self.json_of(f"{line} --accuracy {accuracy} --emulation parts")["steps"]
            self.assertTrue(any(step.endswith(f" to {element}") for step in steps), steps)

    def test_the_table_and_the_plot(self):
        table = self.run_command(f"{LADDER} -o ladder.svg").stdout
        plot = ElementTree.parse(self.folder / "ladder.svg").getroot()
        drawn = " ".join(text.text for text in plot.findall("{*}text"))
        for words in ["24x20x96", "Well scaled", "Badly scaled", "TFLOP/s", *LEVELS]:
            self.assertIn(words, table)
            self.assertIn(words, drawn)
        self.assertIn("measured", drawn)
        self.assertEqual(plot.find("{*}rect").get("fill"), "white")

    def test_an_error_of_zero_has_a_place_on_the_plot(self):
        self.run_command("ladder --backend cpu --shape 1x1x1 -o ladder.svg")
        self.assertNotRegex((self.folder / "ladder.svg").read_text(), r'"-?(nan|inf)')

    def test_bad_input(self):
        for flags, words in [
            ("--backend cpu --shape 8x8 -o d.npy", "MxNxK"),
            ("--backend cpu --shape 8x0x8 -o d.npy", "empty"),
            ("--backend abacus -o d.npy", "abacus"),
            ("--backend cpu -o missing/ladder.svg", "missing/ladder.svg"),
        ]:
            with self.subTest(flags=flags):
                self.assert_rejected(f"ladder {flags}", words)


if __name__ == "__main__":
    unittest.main()
