"""The drop-in BLAS does not break a program that ran without it."""

import ctypes.util
import shutil
import subprocess
import sys
import sysconfig
import unittest
from pathlib import Path

from preloaded import LIBRARIES, LINKED, PreloadedTest, compile_c, main

SOURCE = Path(__file__).resolve().with_name("blas_program.c")
REFERENCE = Path(f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/blas/libblas.so.3")
# Threads of OpenBLAS's would take the signals that a scene sends.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
WAYS = {
    "passed on": {"BLAS_THRESHOLD": None, "REPORT": None},
    "passed on and reported": {"BLAS_THRESHOLD": 5.5e3},
    "taken": {},
    "reproducible": {"BLAS_THRESHOLD": None, "ACCURACY": "reproducible"},
}


class InFrontOfABlas:
    @classmethod
    def setUpClass(cls):
        cls.program = compile_c(cls, SOURCE.read_text(), *cls.blas(), "-lm", "-pthread")

    def alone(self, scene):
        return self.run_program([self.program, scene], ONE_THREAD).stdout

    def preloaded(self, scene, **settings):
        return self.run_program([self.program, scene], {**ONE_THREAD, **self.settings(**settings)})

    def assert_unchanged(self, scene, ways=WAYS):
        expected = self.alone(scene)
        for way in ways:
            with self.subTest(way):
                self.assertEqual(self.preloaded(scene, **WAYS[way]).stdout, expected)
        return expected

    def test_a_handler_of_bad_arguments_may_jump_away(self):
        self.assertIn("DGEMM rejects argument 3", self.assert_unchanged("a_handler_that_jumps"))
        self.preloaded("a_handler_that_jumps")
        self.assert_all_taken(least_calls=1)

    def test_misaligned_matrices(self):
        self.assert_unchanged("misaligned")
        self.assertEqual([(row["ran_on"], row["calls"]) for row in self.rows()], [("cpu", "4")])
        self.preloaded("misaligned")
        self.assertEqual(self.places(), {"next"})

    def test_a_product_in_place_is_the_blas_own_unless_it_must_be_reproducible(self):
        self.assert_unchanged("in_place", ["passed on", "taken"])
        self.assertIn("the result overlaps another matrix", self.report.read_text())
        expected = self.alone("from_a_copy")
        self.assertEqual(self.preloaded("in_place", **WAYS["reproducible"]).stdout, expected)
        self.assertEqual(self.places(), {"cpu"})

    def test_flags_traps_rounding_and_errno_are_kept(self):
        self.assert_unchanged("with_every_trap")

    def test_no_thread_of_ours_takes_a_signal(self):
        self.assert_unchanged("waiting_for_a_signal")

    def test_a_thread_is_not_cancelled_inside_a_call(self):
        self.assert_unchanged("in_a_cancelled_thread")

    def test_a_small_stack_is_enough(self):
        self.assert_unchanged("on_a_small_stack")

    def test_calls_at_exit_are_computed_and_counted(self):
        self.assert_unchanged("while_exiting")
        self.assertEqual([row["calls"] for row in self.rows()], ["2"])


class InFrontOfOpenBlas(InFrontOfABlas, PreloadedTest):
    @staticmethod
    def blas():
        if not ctypes.util.find_library("openblas"):
            raise unittest.SkipTest("needs OpenBLAS")
        return ["-l:libopenblas.so.0"]

    def test_without_terms_leading_dimensions_may_be_zero(self):
        printed = self.assert_unchanged("no_terms_and_no_leading_dimensions")
        self.assertEqual(set(printed.split()), {"0"})

    def test_the_blas_judges_unusual_arguments(self):
        self.assertIn("rejects", self.assert_unchanged("unusual_arguments"))


class InFrontOfTheReference(InFrontOfABlas, PreloadedTest):
    """It takes nothing from the heap."""

    @staticmethod
    def blas():
        if not REFERENCE.exists():
            raise unittest.SkipTest("needs the reference BLAS")
        return [REFERENCE, f"-Wl,-rpath,{REFERENCE.parent}"]

    def test_an_exhausted_heap(self):
        self.assert_unchanged("without_memory")
        self.assert_unchanged("when_memory_runs_out")
        result = self.preloaded("when_memory_runs_out", **WAYS["reproducible"])
        self.assertIn("is not reproducible: there was no memory", result.stderr)

    def test_an_exhausted_heap_where_no_other_blas_is_loaded(self):
        program = compile_c(self, SOURCE.read_text(), *LINKED, "-lm", "-pthread")
        result = self.run_program([program, "without_memory"], {})
        self.assertEqual(result.stdout, self.alone("without_memory"))

    def test_a_report_that_cannot_be_written_does_not_end_the_program(self):
        self.assertIn("File too large", self.preloaded("with_no_room_for_files").stderr)
        with subprocess.Popen(
            [self.program, "at_the_end_of_input"],
            env=self.settings(REPORT=1),
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            process.stderr.close()
            process.stdin.close()
        self.assertEqual(process.returncode, 0)


class LoadingTheEngine(PreloadedTest):
    """As in conda's Python, the executable needs no C++ library, but its RPATH has one."""

    PROGRAM = """
        #include <stdio.h>
        void cblas_dgemm(int, int, int, int, int, int, double, void*, int, void*, int, double,
                         void*, int);
        int main(int words, char** word) {
          double a = 3, c = 0;
          if (words > 1) cblas_dgemm(102, 111, 111, 1, 1, 1, 1, &a, 1, &a, 1, 0, &c, 1);
          FILE* maps = fopen("/proc/self/maps", "r");
          for (int letter; (letter = getc(maps)) != EOF;) putchar(letter);
          printf("%g", c);
        }
    """

    def setUp(self):
        super().setUp()
        self.own = self.folder.resolve() / "lib/libstdc++.so.6"
        self.own.parent.mkdir()
        rpath = f"-Wl,--disable-new-dtags,-rpath,{self.own.parent}"
        self.program = compile_c(self, self.PROGRAM, *LINKED, rpath)

    def test_no_library_is_displaced_before_the_first_call(self):
        maps = self.run_program([self.program], self.settings()).stdout
        self.assertIn("libpolygemm_blas", maps)
        self.assertNotRegex(maps, r"libstdc\+\+|libgcc_s|libz\.")

    def test_the_first_call_takes_the_programs_cxx_library(self):
        ctypes.CDLL("libstdc++.so.6")
        mapped = Path("/proc/self/maps").read_text().split()
        shutil.copy(next(word for word in mapped if "libstdc++" in word), self.own)
        self.assertIn(str(self.own), self.run_program([self.program, 1], self.settings()).stdout)
        self.assert_all_taken(least_calls=1)

    def test_a_program_may_leave_the_folder_that_it_was_preloaded_from(self):
        (self.folder / "libraries").symlink_to(LIBRARIES)
        leaves = (
            'int chdir(const char*); __attribute__((constructor)) void leave(void) { chdir("/"); }'
        )
        program = compile_c(self, self.PROGRAM + leaves, *LINKED)
        relative = {**self.settings(), "LD_PRELOAD": "libraries/libpolygemm_blas.so"}
        self.assertEqual(self.run_program([program, 1], relative).stderr, "")
        self.assert_all_taken(least_calls=1)

    def test_a_cxx_library_that_is_too_old_leaves_the_calls_to_the_next_blas(self):
        shutil.copy(compile_c(self, "", "-shared"), self.own)
        result = self.run_program([self.program, 1], self.settings())
        self.assertTrue(result.stdout.endswith("\n9"))
        self.assertIn("every call goes to the program's own BLAS", result.stderr)


class AmongPlugins(PreloadedTest):
    """Each plugin has a BLAS of its own, which prints the arguments that reach it."""

    BLAS = r"""
        #include <stdio.h>
        void cblas_dgemm(int layout, int a_is, int b_is, long m, long n, long k, double alpha,
                         void* a, long lda, void* b, long ldb, double beta, void* c, long ldc) {
          printf(NAME " %d %d %d %ld %ld %ld %ld %ld %ld\n", layout, a_is, b_is, m, n, k, lda, ldb,
                 ldc);
        }
    """
    PLUGIN = """
        void cblas_dgemm(int, int, int, long, long, long, double, void*, long, void*, long, double,
                         void*, long);
        void run(void) {
          double x[64];
          cblas_dgemm(101, 112, 111, 2, 3, 4, 1, x, 5, x, 6, 0, x, 7 + (1L << 32));
          cblas_dgemm(102, 111, 111, 0, 3, 4, 1, x, 5, x, 6, 0, x, 7);
          cblas_dgemm(7, 8, 9, -1, -2, -3, 1, x, 0, x, 0, 0, x, 0);
        }
    """

    def test_each_call_reaches_its_own_blas_as_it_was_made(self):
        shared = ("-shared", "-fPIC")
        plugins = [
            compile_c(self, self.PLUGIN, *shared, compile_c(self, self.BLAS, *shared, name))
            for name in ('-DNAME="first"', '-DNAME="second"')
        ]
        script = "import ctypes, sys\nfor each in [*map(ctypes.CDLL, sys.argv[1:])] * 2: each.run()"
        command = [sys.executable, "-c", script, *plugins]
        expected = self.run_program(command, {}).stdout
        self.assertEqual(expected.count("second"), 6)
        result = self.run_program(command, self.settings(BLAS_THRESHOLD=None))
        self.assertEqual(result.stdout, expected)

    def test_a_plugin_may_be_closed_and_opened_again(self):
        shared = ("-shared", "-fPIC")
        blas = compile_c(self, self.BLAS, *shared, '-DNAME="only"')
        plugin = compile_c(self, self.PLUGIN, *shared, blas)
        # The pages that it maps keep the libraries from coming back to the same addresses.
        host = """
            #include <dlfcn.h>
            #include <sys/mman.h>
            int main(int words, char** word) {
              for (int turn = 0; turn < 3; ++turn) {
                void* plugin = dlopen(word[1], RTLD_NOW | (words > 2 ? RTLD_GLOBAL : RTLD_LOCAL));
                ((void (*)(void))dlsym(plugin, "run"))();
                dlclose(plugin);
                for (int page = 0; page < 999; ++page)
                  mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
              }
            }
        """
        program = compile_c(self, host, "-ldl")
        for command in ([program, plugin], [program, plugin, "global"]):
            expected = self.run_program(command, {}).stdout
            self.assertEqual(expected.count("only"), 9)
            result = self.run_program(command, self.settings(BLAS_THRESHOLD=None))
            self.assertEqual(result.stdout, expected)


if __name__ == "__main__":
    main()
