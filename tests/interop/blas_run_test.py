"""`polygemm run`, which POLYGEMM names."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from preloaded import MOCK, PreloadedTest, main

RUN = [os.environ["POLYGEMM"], "run"]
NUMPY = [sys.executable, Path(__file__).resolve().with_name("routine_caller.py"), "numpy_routines"]


class Run(PreloadedTest):
    def test_it_sums_up_each_routine_and_leaves_no_file(self):
        result = self.run_program([*RUN, "--", *NUMPY], {"TMPDIR": str(self.folder)})
        self.assertRegex(result.stderr, r"^polygemm: .* in 3 calls\n")
        for routine in ("dsyrk", "dpotrf", "dgesv"):
            self.assertRegex(result.stderr, rf"\n  {routine} +[\d.]+ s  1 in the program's BLAS")
        self.assertRegex(result.stderr, r"\n  Next: .*\n$")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_it_keeps_what_was_preloaded_and_names_the_gpu(self):
        settings = self.settings(mock="mi300x", REPORT=None) | {"LD_PRELOAD": MOCK}
        result = self.run_program([*RUN, "--", *NUMPY], settings)
        self.assertRegex(result.stderr, r"dgesv .* 1 on hip:0")

    def test_a_report_that_is_kept_grows_but_the_summary_is_of_one_run(self):
        for _ in range(2):
            result = self.run_program([*RUN, "--report", "kept.csv", "--", *NUMPY], {})
            self.assertIn(" in 3 calls\n", result.stderr)
        self.assertEqual((self.folder / "kept.csv").read_text().count(",dgesv,"), 2)

    def test_the_program_gets_its_words_and_its_input_and_gives_its_status(self):
        script = 'cat; printf "[%s]" "$@"; echo $LD_PRELOAD; exit 7'
        command = [*RUN, "--int64", "--", "sh", "-c", script, "sh", "--help", "", "--", "info"]
        result = self.run_program(command, {}, given="in", status=7)
        self.assertRegex(result.stdout, r"^in\[--help]\[]\[--]\[info]/.*libpolygemm_blas64.so\n$")
        self.assertIn("Next: check with ldd", result.stderr)

    def test_it_dies_of_the_programs_signal(self):
        result = self.run_program([*RUN, "--", "sh", "-c", "kill $$"], {}, status=-signal.SIGTERM)
        self.assertIn("Next:", result.stderr)

    def test_a_signal_goes_on_to_the_program(self):
        script = "trap 'exit 9' USR1; echo ready; for turn in $(seq 300); do sleep 0.1; done"
        command = [*RUN, "--", "sh", "-c", script]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGUSR1)
            self.assertEqual(process.wait(), 9)

    def test_bad_input_gets_one_message(self):
        for words, status, message in (
            (["--", "./missing"], 127, "cannot run './missing'"),
            (["true"], 2, "polygemm run -- ./app"),
            (["--report", "missing/calls.csv", "--", "true"], 2, "cannot write"),
        ):
            (line,) = self.run_program([*RUN, *words], {}, status=status).stderr.splitlines()
            self.assertIn(message, line)


if __name__ == "__main__":
    main()
