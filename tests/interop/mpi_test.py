"""ScaLAPACK and HPL on two ranks of this host, with polygemm as each rank's BLAS.

SCALAPACK_CHECK names the program of scalapack_check.cpp.
"""

import os
import shutil

from preloaded import PreloadedTest, main

# Open MPI then starts as root in a container, on one processor, and without a network.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMP_NUM_THREADS": "1",
}

# HPL reads the first word or words of each line. This is one problem of order 600, in blocks of
# 64, on 1 x 2 ranks, and the threshold of 16. The rest chooses its usual algorithms.
HPL_INPUT = "-|-|HPL.out|8|1|600|1|64|0|1|1|2|16.0|1|2|1|4|1|2|1|1|1|1|1|1|2|64|0|0|1|8|-|0|0|0|0"


class OnTwoRanks(PreloadedTest):
    def launch(self, command, **settings):
        if not shutil.which("mpirun") or not shutil.which(command[0]):
            self.skipTest(f"needs Open MPI and {command[0]}")
        passed = [f"{name}={value}" for name, value in self.settings(**settings).items()]
        flags = [word for setting in passed for word in ("-x", setting)]
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", 2, *flags]
        self.run_program([*launcher, *command], OPEN_MPI)
        self.assertEqual({row["rank"] for row in self.rows()}, {"0", "1"})

    def test_pdgemm_lu_and_cholesky(self):
        self.launch([os.environ.get("SCALAPACK_CHECK") or "ScaLAPACK", 500])
        self.assert_all_taken(least_calls=20)
        routines = {row["routine"] for row in self.rows()}
        self.assertLessEqual({"dgemm", "dsyrk", "dtrsm"}, routines)

    def test_ranks_take_the_gpus_in_turn(self):
        self.launch([os.environ.get("SCALAPACK_CHECK") or "ScaLAPACK", 48], mock="mi250x")
        places = {(row["rank"], row["ran_on"]) for row in self.rows()}
        self.assertEqual(places, {("0", "hip:0"), ("1", "hip:1")})

    def test_hpl_passes_its_residual_test(self):
        (self.folder / "hpccinf.txt").write_text(HPL_INPUT.replace("|", "\n") + "\n")
        self.launch(["hpcc"])
        results = (self.folder / "hpccoutf.txt").read_text()
        self.assertRegex(results, r"\|\|Ax-b\|\|.* PASSED")
        self.assertIn("Success=1", results)
        self.assert_all_taken(least_calls=20)


if __name__ == "__main__":
    main()
