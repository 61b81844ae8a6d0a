"""`polygemm bench`: its lists of shapes, what it records, interruptions and baselines."""

import gzip
import json
import math
import os
import signal
import subprocess
import unittest
from pathlib import Path

from command import CommandTest

MOCK = os.environ.get("POLYGEMM_MOCK", "")
CALLS = """# polygemm BLAS report, version 1
rank,routine,trans_a,trans_b,m,n,k,ran_on,calls,seconds
0,dgemm,N,T,20,12,8,cuda:0,40,1.9
0,sgemm,T,N,9,7,5,next,250000,1.5
0,dgemm,N,N,0,0,0,next,7,9
# rank 0: a "note, with a quote
1,sgemm,T,N,9,7,5,cuda:1,3,0.5
1,zgemm,C,T,4,3,2,next,3,1e-06
"""


class BenchTest(CommandTest):
    def bench(self, flags, status=0, **environment):
        return self.run_command(f"bench --backend cpu {flags}", status, **environment)

    def results(self, name="r.json"):
        return json.loads((self.folder / name).read_text())

    def rows(self, *keys):
        return [tuple(row[key] for key in keys) for row in self.results()["rows"]]


class Shapes(BenchTest):
    def read(self, text):
        """Predicting reads the same lists, and takes no time."""
        (self.folder / "s.csv").write_bytes(text.encode())
        self.run_command("report --predict h100 --shapes s.csv -o r.csv")
        lines = (self.folder / "r.csv").read_text().splitlines()[1:]
        return [",".join(line.split(",")[2:7]) for line in lines]

    def test_as_spreadsheets_save_them(self):
        for text in [
            "group,m,n,k,batch\nx,16384,17,4096,2\n",
            '\ufeffMy 5" shapes;;;\r\n;;;\r\nBatch;K;N;M;Group\r\n'
            "\r\n2;4.096;17,00;16 384;x\r\n;;;;\r\n",
            "group\tm\tn\tk\tbatch\t\rx\t16\u00a0384\t17.0\t4'096\t2\t",
            '"group", "m", "n", "k", "batch", notes\n'
            '"x", "16,384.00", 17, 4096, 2, "a ""b"",\nc"\n',
        ]:
            self.assertEqual(self.read(text), ["x,16384,17,4096,2"], text)
        self.assertEqual(
            self.read("m,n,k,batch\n1,2,3,\nm,n,k,batch\n#4,5,6\n"), ["custom,1,2,3,1"]
        )

    def test_what_could_be_misread_is_rejected(self):
        for text, words in [
            ("m,n,k\n33,x,65\n", "line 2: n is 'x'"),
            ("m;n;k\n4.000;1;1\n", "line 2: m is '4.000'"),
            ("m,n,k\n1.05E+06,1,1\n", "plain digits"),
            ("m,n,k\n2.5,1,1\n", "whole number"),
            ("m,n,k\n4,096,1,1\n", "4 cells, but the header has 3"),
            ("m,n,k,batch\n1,1,1\n", "3 cells, but the header has 4"),
            ("m,n,k,M\n1,1,1,1\n", "two columns named m"),
            ("m,n,k,format\n1,1,1,f17\n", "line 2"),
            ("m,n,k,B,batch\n1,1,1,1,2\n", "two columns named batch: 'b' and 'batch'"),
            ("m,n,k,dtype\n1,1,1,float\n", "use float32 or float64"),
            ("m,n,k,type\n1,1,1,CUDA_R_64F\n", "may change the product"),
            ("m,n,k,function\n1,1,1,dgemm\n", "may change the product"),
            ("m,n,k,a_t,b_t\n1,1,1,true,false\n", "use N or T"),
            ("m,n,k,a_dtype\n1,1,1,fp16\n", "one operand only"),
            ("m,n,k,transA,transB\n1,1,1,False,True\n", "trans_a is 'False'"),
            ("m,n,k,beta\n1,1,1,yes\n", "beta is 'yes'"),
            ("m,n,k,Batch dim\n1,1,1,8\n", "column 'batch dim' of 's.csv' may change"),
            ("m,n,k,numbers\n1,1,1,torch.half\n", "column 'numbers' of 's.csv' may change"),
            ("m,n,k,\n1,1,1,fp16\n", "column 4, which has no heading,"),
            ("routine,trans_a,trans_b,m,n,k\ndgemm,0,N,1,1,1\n", "trans_a is '0'"),
            ("rows,cols\n1,1\n", "no header"),
            ("m,n,k\n", "no shapes"),
            ("m\0,\0n\0,\0k\0", "not UTF-8"),
        ]:
            (self.folder / "s.csv").write_text(text)
            self.assert_rejected("bench --shapes s.csv -o d.npy", words)

    def test_as_pytorch_s_tools_write_them(self):
        for text, keys, expected in [
            (
                "B,M,N,K,dtype\n2,3,4,5,torch.float16\n3,3,4,5,fp16\n4,3,4,5,bfloat16\n",
                ("batch", "format"),
                [(2, "f16"), (3, "f16"), (4, "bf16")],
            ),
            (
                ",M,N,K,Batch Size,a_dtype,b_dtype,out_dtype,transA,transB,beta\n"
                "0,3,4,5,2,float8_e4m3fn:row,Half,torch.float32,T,N,1\n",
                ("batch", "format", "out_format", "layout", "beta"),
                [(2, "e4m3:row,f16", "f32", "tn", 1)],
            ),
        ]:
            (self.folder / "s.csv").write_text(text)
            self.bench("--shapes s.csv -o r.json")
            self.assertEqual(self.rows(*keys), expected)

    def test_comments_and_compression(self):
        text = b'm,n,k,group\n  # A note\n3,4,5,layer #2  # first, slowest\n6,7,8,"a # b",# c\n'
        for content in (text, gzip.compress(text)):
            (self.folder / "s.csv").write_bytes(content)
            self.bench("--shapes s.csv -o r.json")
            self.assertEqual(self.rows("k", "group"), [(5, "layer #2"), (8, "a # b")])

    def test_a_column_that_is_not_used_is_named(self):
        (self.folder / "s.csv").write_text("m,n,k,bacth,format\n3,4,5,6,F32\n")
        self.assertIn("'bacth'", self.bench("--shapes s.csv -o r.json").stderr)
        self.assertEqual(self.rows("batch", "format"), [(1, "f32")])

    def test_a_report_of_calls_gives_each_product_once_and_the_costliest_first(self):
        (self.folder / "s.csv").write_text(CALLS)
        self.bench("--shapes s.csv -o r.json")
        self.assertEqual(
            self.rows("m", "format", "layout", "checked"),
            [(9, "f32", "tn", True), (20, "f64", "nt", True), (4, "c64", "tt", True)],
        )
        self.bench("--shapes s.csv --first 1 --format bf16 --stored-format f32 -o r.json")
        self.assertEqual(self.rows("m", "format", "stored_format"), [(9, "bf16", "f32")])

    def test_the_other_routines_of_a_report_are_left_out(self):
        heading = "".join(CALLS.replace("version 1", "version 2").splitlines(keepends=True)[:2])
        others = "0,dtrsm,T,LUN,5,6,5,cuda:0,2,9\n0,zgetrf,N,,7,7,7,next,1,8\n"
        (self.folder / "s.csv").write_text(heading + others + "0,dgemm,N,T,20,12,8,next,4,1\n")
        self.assertIn("dtrsm, zgetrf", self.bench("--shapes s.csv -o r.json").stderr)
        self.assertEqual(self.rows("m", "format"), [(20, "f64")])
        (self.folder / "s.csv").write_text(heading + others)
        self.assertIn("no GEMM to time", self.bench("--shapes s.csv", status=2).stderr)


class Results(BenchTest):
    def test_each_shape_in_each_format(self):
        (self.folder / "s.csv").write_text("group,m,n,k,batch\nodd,33,17,65,2\nother,8,8,8,1\n")
        self.bench("--shapes s.csv --group odd --format bf16 --format e4m3:row,i8 -o r.json")
        results = self.results()
        self.assertEqual((results["version"], results["complete"]), (1, True))
        self.assertEqual(
            self.rows("format", "group", "m", "n", "k", "batch", "checked"),
            [(form, "odd", 33, 17, 65, 2, True) for form in ("bf16", "e4m3:row,i8")],
        )
        for row in results["rows"]:
            self.assertAlmostEqual(row["tflops"] * row["seconds"] * 1e12, 2 * 33 * 17 * 65 * 2)
            self.assertGreater(row["spread"], 0)
            self.assertNotIn("joules", row)

    def test_sparse_rates_are_labelled(self):
        self.assertIn(
            "TFLOP/s sparse", self.bench("--shape 32x32x64 --format bf16+2:4,bf16").stdout
        )
        self.assertNotIn("sparse", self.bench("--shape 32x32x64").stdout)
        self.assert_rejected("bench --format bf16+2:4 --quantize", "sparse")

    @unittest.skipUnless(MOCK, "needs the stand-in for HIP")
    def test_a_gpu_s_driver_clocks_and_energy(self):
        both = f"{MOCK} {os.environ['POLYGEMM_MOCK_SENSORS']}"
        line = "bench --backend hip --shape 8x8x8 --format f32 -o r.json"
        self.run_command(f"{line} --energy", LD_PRELOAD=both)
        results = self.results()
        self.assertEqual((results["driver"], results["power_limit_watts"]), ("12.34", 700))
        self.assertRegex(results["runtime"], r"HIP \d+\.\d+")
        self.assertEqual(self.rows("clock_mhz", "memory_clock_mhz"), [(1500, 2600)])
        self.assertLessEqual({"joules", "watts"}, results["rows"][0].keys())
        for flag in ("", "--no-energy"):
            self.run_command(f"{line} {flag}", LD_PRELOAD=both)
            self.assertNotIn("joules", self.results()["rows"][0])
            self.assertEqual(self.rows("clock_mhz", "checked"), [(1500, True)])

    def test_data_from_a_column_or_from_flags(self):
        (self.folder / "s.csv").write_text("m,n,k,format,data\n9,9,9,f32,Identity\n9,9,9,f32,\n")
        self.bench("--shapes s.csv -o r.json")
        self.assertEqual(self.rows("data", "checked"), [("identity", True), ("normal", True)])
        exact, rounded = (error for (error,) in self.rows("worst_error"))
        self.assertEqual(exact, 0)
        self.assertGreater(rounded, 0)
        self.bench("--shapes s.csv --first 1 --data kernel --data stencil -o r.json")
        self.assertEqual(self.rows("data"), [("kernel",), ("stencil",)])
        self.assert_rejected("bench --data nice -o d.npy", "use one of normal, orthogonal")
        self.assert_rejected("bench --data kernel --quantize", "normal data")

    def test_a_seed_gives_other_data_and_the_same_again(self):
        def errors(seed):
            self.bench(
                "--shape 40x40x90 --format f32 --data normal --data coulomb --seconds 0.001 "
                f"--data-seed {seed} -o r.json"
            )
            self.assertEqual(self.rows("data_seed"), [(seed,), (seed,)])
            return self.rows("worst_error")

        first, other = errors(7), errors(8)
        self.assertEqual(errors(7), first)
        for one, two in zip(first, other, strict=True):
            self.assertNotEqual(one, two)

    def test_the_manual_describes_every_family(self):
        self.bench("--shape 20x9x30 --format f64 --data all --seconds 0.001 -o r.json")
        manual = (Path(__file__).parents[2] / "docs/benchmarks.md").read_text()
        self.assertGreater(len(self.rows()), 13)
        for (name,) in self.rows("data"):
            self.assertIn(f"| `{name}` |", manual)

    def test_it_says_where_the_data_kept_a_product_from_being_emulated(self):
        line = "--shape 60x60x1000 --format f64 --emulation residues --seconds 0.001 -o r.json"
        printed = self.bench(f"{line} --data normal --data hamiltonian").stdout
        self.assertEqual(printed.count("by residues, but 100% "), 1)
        self.assertEqual([row.get("emulated", 0) for (row,) in self.rows("outcomes")], [1, 0])
        self.bench(f"{line} --data hamiltonian --accuracy normwise:1e-14")
        self.assertEqual(self.rows("outcomes", "checked"), [({"emulated": 1}, True)])

    def test_the_time_must_be_positive(self):
        for seconds in ("0", "-1", "nan", "1e9"):
            self.assert_rejected(f"bench --seconds {seconds} -o d.npy", "--seconds")

    def test_it_goes_on_past_a_case_that_does_not_fit(self):
        huge = "--shape 3000000x3000000x8"
        self.assertIn("1 of 2 cases", self.bench(f"{huge} --shape 8x8x8 -o r.json").stdout)
        self.assertEqual(self.rows("m"), [(8,)])
        self.assertIn("memory", self.results()["skipped"][0]["reason"])
        self.assert_rejected(f"bench {huge} -o d.npy", "no product could be timed")

    def interrupt(self, how):
        """After its first case. The rest would take minutes."""
        (self.folder / "s.csv").write_text("m,n,k\n8,8,8\n" + "300,300,300\n" * 2000)
        line = [self.command, "bench", "--backend", "cpu", "--shapes", "s.csv", "-o", "r.json"]
        with subprocess.Popen(line, cwd=self.folder, stdout=subprocess.PIPE, text=True) as process:
            next(said for said in process.stdout if "8x8x8" in said)
            process.send_signal(how)

    def test_finished_cases_outlast_an_interruption_and_so_does_an_earlier_file(self):
        self.interrupt(signal.SIGTERM)
        earlier = self.results()
        self.assertEqual((earlier["complete"], earlier["rows"][0]["m"]), (False, 8))
        self.interrupt(signal.SIGKILL)
        self.assertEqual(self.results(), earlier)
        kept = self.results("r.partial.json")
        self.assertEqual(kept["rows"][0]["m"], 8)
        self.bench("--shape 9x9x9 -o r.json")
        self.assertEqual(self.rows("m"), [(9,)])
        self.assertEqual(self.results("r.partial.json"), kept)
        self.assertFalse((self.folder / "r.partial-2.json").exists())


class WithPeer(BenchTest):
    def setUp(self):
        super().setUp()
        if "cpu" not in [device["backend"] for device in self.json_of("info")["devices"]]:
            self.skipTest("needs a BLAS")


class Summary(WithPeer):
    def test_each_group_has_its_mean_percentile_and_worst_case(self):
        cases = [f"many,{m},8,8,f32,{('nn', 'tn')[m % 2]}" for m in range(1, 26)]
        cases += ["few,9,9,9,f64,nn", "few,9,9,9,bf16,nn"]
        (self.folder / "s.csv").write_text("\n".join(["group,m,n,k,format,layout", *cases]))
        said = self.bench("--shapes s.csv --peer --seconds 0.001 -o r.json").stdout
        lines = {tuple(line.split()[:2]): line.split()[2:] for line in said.splitlines()}
        ratios = [(ours / peer, m) for ours, peer, m in self.rows("tflops", "peer_tflops", "m")]
        # The peer has no bf16, so that ratio is to another product, and stays out of the whole.
        for key, count in [(("many", "f32"), 25), (("all", "all"), 26)]:
            own = sorted(ratios[:count])
            mean = math.prod(ratio for ratio, _ in own) ** (1 / count)
            figures = [count, mean, own[1][0], own[0][0]]
            for printed, figure in zip(lines[key][:4], figures, strict=True):
                self.assertAlmostEqual(float(printed), figure, delta=6e-4)
            self.assertTrue(lines[key][4].startswith(f"{own[0][1]}x"), lines[key])
        self.assertEqual(lines["few", "bf16"][0], "1")
        for m, routine in self.rows("m", "peer_routine"):
            self.assertIn(routine, ("gemm", "gemv") if m == 1 else ("gemm",))


class Baseline(WithPeer):
    def setUp(self):
        super().setUp()
        self.bench("--shape 9x9x9 --shape 20x8x8 --format f32 --layout nt --peer -o r.json")

    def pretend(self, factor, spread=0):
        """Changes the first case's ratio by far more than any machine's noise could."""
        results = self.results()
        results["rows"][0] |= {"tflops": factor * results["rows"][0]["tflops"], "spread": spread}
        results["rows"][1]["tflops"] /= 1e6
        (self.folder / "old.json").write_text(json.dumps(results))
        return results

    def test_a_drop_fails_and_leaves_the_file(self):
        old = self.pretend(1e6)
        said = self.bench("--baseline old.json -o old.json", 1).stdout
        self.assertIn("DROPPED 9x9x9 f32, layout nt", said)
        self.assertIn("1 of the 2 cases", said)
        self.assertEqual(self.results("old.json"), old)
        self.assertEqual(len(self.results("old.partial.json")["rows"]), 2)

    def test_a_rise_passes_and_so_does_a_drop_within_the_noise(self):
        for factor, spread in [(1e-6, 0), (1e6, 1e12)]:
            self.pretend(factor, spread)
            self.assertIn("0 of the 2 cases", self.bench("--baseline old.json").stdout)

    def test_against_another_peer_the_speed_itself_must_drop_too(self):
        old = self.pretend(1e-6)
        old["rows"][0]["peer_tflops"] /= 1e12
        (self.folder / "old.json").write_text(json.dumps(old))
        self.assertIn("DROPPED 9x9x9", self.bench("--baseline old.json", 1).stdout)
        del old["peer_libraries"]
        (self.folder / "old.json").write_text(json.dumps(old))
        self.bench("--baseline old.json -o old.json")
        self.assertIn("peer_libraries", self.results("old.json"))
        old["rows"][0]["tflops"] *= 1e12
        (self.folder / "old.json").write_text(json.dumps(old))
        self.assertIn("DROPPED 9x9x9", self.bench("--baseline old.json", 1).stdout)

    def test_its_data_is_timed_again_and_is_not_taken_for_other_data(self):
        self.bench("--shape 9x9x9 --shape 8x8x8 --format f32 --data kernel --peer -o r.json")
        self.pretend(1e-6)
        self.bench("--baseline old.json -o r.json")
        self.assertEqual(self.rows("data"), [("kernel",)] * 2)
        line = "bench --backend cpu --baseline old.json --data normal"
        self.assert_rejected(line, "none of these products")

    def test_it_must_have_something_to_compare(self):
        line = "bench --backend cpu --baseline old.json -o d.npy"
        old = self.pretend(1)
        self.assert_rejected(f"{line} --format f64", "none of these products")
        (self.folder / "old.json").write_text(json.dumps(old | {"device": "Other"}))
        self.assert_rejected(line, "is of Other")
        self.bench("--shape 9x9x9 -o old.json")
        self.assert_rejected(line, "--peer")


if __name__ == "__main__":
    unittest.main()
