"""The drop-in BLAS's report from jobs that are killed, and from those that make no call."""

import csv
import fcntl
import signal
import subprocess
import time
from collections import Counter

from preloaded import LINKED, PreloadedTest, compile_c, main

# It makes one call for each line of its input, of the side that the line gives.
PROGRAM = """
    #include <stdio.h>
    void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
                const double*, const int*, const double*, const int*, const double*, double*,
                const int*);
    int main(void) {
      static double a[100], c[100], one = 1;
      for (int n; scanf("%d", &n) == 1;)
        dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, c, &n);
    }
"""
SILENCE = "no call of a level-3 routine, LU or Cholesky was seen in"


def calls_in(text):
    """By rank and side. Rows that repeat add up."""
    calls = Counter()
    whole_lines = text[: text.rfind("\n") + 1].splitlines()
    for row in csv.DictReader(line for line in whole_lines if not line.startswith("#")):
        calls[int(row["rank"]), int(row["m"])] += int(row["calls"])
        assert float(row["seconds"]) > 0
    return calls


class Killed(PreloadedTest):
    @classmethod
    def setUpClass(cls):
        cls.program = compile_c(cls, PROGRAM, *LINKED)

    def start(self, rank, report=None, stderr=None, seconds=0.02):
        settings = self.settings(
            BLAS_THRESHOLD=None, REPORT_SECONDS=seconds, REPORT=report or self.report
        )
        process = subprocess.Popen(
            self.program,
            env={**settings, "PMI_RANK": str(rank)},
            stdin=subprocess.PIPE,
            stderr=stderr,
            bufsize=0,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def wait_for(self, expected):
        def found():
            if not self.report.exists():
                return {}
            with self.report.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                return calls_in(file.read())

        deadline = time.monotonic() + 60
        while found() != expected and time.monotonic() < deadline:
            time.sleep(0.02)
        self.assertEqual(found(), expected)

    def test_by_default_a_call_is_in_the_file_within_a_minute(self):
        self.start(0, seconds=None).stdin.write(b"2\n")
        self.wait_for({(0, 2): 1})

    def test_the_costliest_rows_stay_first_as_the_report_grows(self):
        process = self.start(0)
        expected = Counter()
        for side in range(1, 11):
            process.stdin.write(b"%d\n" % side * side**3)
            expected[0, side] = side**3
            self.wait_for(expected)
        seconds = [row["seconds"] for row in self.rows()]
        self.assertEqual(seconds, sorted(map(str.strip, seconds), key=float, reverse=True))

    def test_ranks_that_share_a_file_keep_each_call_once(self):
        ranks = [self.start(rank) for rank in range(6)]
        expected = Counter()
        for turn, repeats in enumerate((1, 11, 200)):
            for rank, process in enumerate(ranks):
                process.stdin.write(b"2\n" * repeats + b"%d\n" % (3 + turn))
                expected.update({(rank, 2): repeats, (rank, 3 + turn): 1})
            self.wait_for(expected)
        for process in ranks[:3]:
            process.kill()
            self.assertEqual(process.wait(), -signal.SIGKILL)
        for rank, process in enumerate(ranks[3:], 3):
            process.stdin.write(b"2\n9\n")
            process.stdin.close()
            self.assertEqual(process.wait(), 0)
            expected.update({(rank, 2): 1, (rank, 9): 1})
        self.assertEqual(calls_in(self.report.read_text()), expected)
        self.assertEqual(len(self.rows()), len(expected))

    def test_standard_error_gets_the_calls_since_it_last_got_any(self):
        with self.report.open("w") as log:
            process = self.start(0, report=1, stderr=log)
        for count in (1, 2, 3):
            process.stdin.write(b"2\n")
            self.wait_for({(0, 2): count})

    def test_a_file_that_was_replaced_gets_the_rows_anew(self):
        process = self.start(0)
        process.stdin.write(b"2\n3\n")
        self.wait_for({(0, 2): 1, (0, 3): 1})
        heading = "".join(self.report.read_text().splitlines(keepends=True)[:2])
        # The last writer was killed in the middle of a row.
        self.report.write_text(heading + "7,dgemm,N,N,5,5,5,1,next,4,0.5\n7,dgemm,N,N,6")
        process.stdin.write(b"2\n")
        self.wait_for({(0, 2): 2, (0, 3): 1, (7, 5): 4})


class Emulated(PreloadedTest):
    def test_the_report_and_the_log_say_what_was_emulated(self):
        program = compile_c(self, PROGRAM, *LINKED)
        settings = self.settings(ACCURACY="normwise", EMULATION="residues", LOG=1)
        run = subprocess.run(
            program, env=settings, input="9 10", text=True, capture_output=True, check=True
        )
        words = "emulated 2 of 2 products and 100% of the elements\n"
        self.assertIn(f"# rank 0: {words}", self.report.read_text())
        self.assertIn(f"polygemm: so far, {words}", run.stderr)


class WithoutCalls(PreloadedTest):
    @classmethod
    def setUpClass(cls):
        own_blas = 'void dgemm_(void) { __builtin_puts("DGEMM "); } int main(void) { dgemm_(); }'
        cls.with_static_blas = compile_c(cls, own_blas, "-s", "-fvisibility=hidden")
        cls.plain = compile_c(cls, "int main(void) {}")
        cls.calling = compile_c(cls, PROGRAM, *LINKED)

    def said_by(self, *command):
        """The same must be said in a file and on standard error."""
        printed = self.run_program(command, self.settings(REPORT=1), "2\n").stderr
        self.assertEqual(self.run_program(command, self.settings(), "2\n").stderr, "")
        self.assertEqual(self.report.read_text().count(SILENCE), printed.count(SILENCE))
        return [line for line in printed.splitlines() if SILENCE in line]

    def test_it_says_so_and_why(self):
        for program in (self.plain, self.with_static_blas):
            (line,) = self.said_by(program)
            self.assertRegex(line, f"{program.name}.*statically")
            self.assertEqual(self.rows(), [])
        self.assertEqual(self.run_program([self.plain], self.settings(REPORT=None)).stderr, "")

    def test_a_program_that_a_shell_became_says_so_too(self):
        preload = self.settings()["LD_PRELOAD"]
        script = f"{self.plain}; LD_PRELOAD={preload} POLYGEMM_REPORT=1 exec {self.plain}"
        self.assertIn(SILENCE, self.run_program(["bash", "-c", script], {}).stderr)

    def test_it_is_said_below_the_rows_of_an_earlier_run(self):
        self.run_program([self.calling], self.settings(), "2\n")
        subprocess.run([self.plain], env=self.settings(), check=True)
        self.assertIn(SILENCE, self.report.read_text())
        self.assertEqual(len(self.rows()), 1)

    def test_shells_and_tools_around_a_program_say_nothing(self):
        script = f"{self.plain}; ({self.plain}; :); $0; :"
        self.assertEqual(self.said_by("bash", "-c", script, self.calling), [])
        (line,) = self.said_by("bash", "-c", script, self.with_static_blas)
        self.assertIn(self.with_static_blas.name, line)

    def test_a_file_says_it_once_for_all_ranks_and_for_a_launcher_whose_ranks_left_it_empty(self):
        for program in (self.with_static_blas, self.plain):
            self.run_program(["bash", "-c", "$0; $0; $0; :", program], self.settings())
            self.assertEqual(self.report.read_text().count(SILENCE), 1)


if __name__ == "__main__":
    main()
