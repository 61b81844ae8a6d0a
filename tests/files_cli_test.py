"""Files as people have them, and files that would cost too much to read."""

import json
import os
import shlex
import struct
import subprocess
import unittest

import numpy as np
from command import CommandTest

A = np.arange(12.0).reshape(3, 4) % 5
B = np.arange(8.0).reshape(4, 2) % 3


def safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, first, size):
    return {"dtype": dtype, "shape": shape, "data_offsets": [first, first + size]}


class FilesTest(CommandTest):
    def write(self, name, content, size=None):
        """What lies between the content and `size` is a hole, which takes no room on the disk."""
        (self.folder / name).write_bytes(content)
        if size is not None:
            os.truncate(self.folder / name, size)

    def run_in_little_memory(self, line, status):
        """Returns what it said."""
        script = 'ulimit -d 100000; exec "$@"'
        result = subprocess.run(
            ["sh", "-c", script, "sh", self.command, *shlex.split(line)],
            cwd=self.folder,
            # OpenBLAS reserves more than that as it loads, and may keep trying for ever.
            env={**os.environ, "POLYGEMM_BLAS": "none"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr


class Npy(FilesTest):
    def test_every_version_order_and_type(self):
        self.save(b=B)
        for index, code in enumerate("efdFDbBhHiIqQ?"):
            for endian in "<>":
                a = np.asarray(A, endian + code, order="CF"[index % 2])
                with self.subTest(endian + code):
                    with (self.folder / "a.npy").open("wb") as file:
                        np.lib.format.write_array(file, a, version=(1 + index % 3, 0))
                    np.testing.assert_array_equal(self.product("a.npy b.npy"), a @ B)

    def test_a_vector_is_what_numpy_takes_it_for(self):
        x = B[:, 1].copy()
        self.save(a=A, b=B, x=x, c=A[:, 0].copy(), batch=np.stack([A, -A]))
        for line, expected in [
            ("a.npy x.npy --c c.npy", A @ x + A[:, 0]),
            ("x.npy b.npy", x @ B),
            ("x.npy x.npy", x @ x),
            ("batch.npy x.npy", np.stack([A, -A]) @ x),
            ("batch.npy x.npy --c d.npy", 2 * np.stack([A, -A]) @ x),
        ]:
            d = self.product(line)
            self.assertEqual(d.shape, expected.shape)
            np.testing.assert_array_equal(d, expected)


class Safetensors(FilesTest):
    def test_offsets_need_no_alignment(self):
        header = {"__metadata__": {"by": 'a "{"'}, "w": entry("F64", [4, 2], 3, B.nbytes)}
        self.write("M.SAFETENSORS", safetensors(header, b"..." + B.tobytes()))
        self.save(a=A)
        np.testing.assert_array_equal(self.product("a.npy M.SAFETENSORS"), A @ B)

    def test_complex_numbers(self):
        a = (A + 1j).astype(np.complex64)
        self.save_safetensors(a=("C64", a))
        self.save(b=B)
        np.testing.assert_array_equal(self.product("m.safetensors b.npy"), a @ B)

    def test_a_name_stands_for_one_tensor(self):
        one = json.dumps({"w": entry("U8", [1], 0, 1)})
        self.write("m.safetensors", safetensors(f"{one[:-1]}, {one[1:]}".encode(), b"1"))
        self.assert_rejected("dequantize m.safetensors:w -o d.npy", "two tensors 'w'")

    def test_a_byte_belongs_to_one_tensor(self):
        header = {
            "a": entry("F64", [4, 2], 0, 64),
            "b": entry("F64", [4, 2], 56, 64),
            "empty": entry("F64", [0], 120, 0),
            "c": entry("F64", [4, 2], 120, 64),
        }
        self.write("m.safetensors", safetensors(header, bytes(120) + B.tobytes()))
        self.save(a=A)
        np.testing.assert_array_equal(self.product("a.npy m.safetensors:c"), A @ B)
        self.assert_rejected("gemm a.npy m.safetensors:a -o d.npy", "shares bytes with 'b'")
        self.assert_rejected("gemm a.npy m.safetensors:b -o d.npy", "shares bytes with 'a'")

    def test_an_index_finds_a_weight_and_its_scale_in_different_shards(self):
        (self.folder / "m").mkdir()
        weight = safetensors({"l.weight": entry("I8", [4, 2], 0, 8)}, B.astype("i1").tobytes())
        self.write("m/1.safetensors", weight)
        scale = safetensors({"l.weight_scale": entry("F32", [], 0, 4)}, struct.pack("<f", 0.5))
        self.write("m/2.safetensors", scale)
        places = {"l.weight": 1, "l.weight_scale": 2, "elsewhere": 3, "misplaced": 1}
        index = {"weight_map": {name: f"{shard}.safetensors" for name, shard in places.items()}}
        path = "m/model.safetensors.index.json"
        self.write(path, json.dumps(index).encode())
        self.save(a=A)
        np.testing.assert_array_equal(self.product(f"a.npy {path}:l.weight"), A @ B / 2)
        for name, words in [
            (":elsewhere", "cannot read 'm/3.safetensors'"),
            (":misplaced", "in '1.safetensors', which lacks it"),
            (":other", "no tensor 'other'"),
            ("", "name a tensor"),
        ]:
            self.assert_rejected(f"gemm a.npy {path}{name} -o d.npy", words)
        self.write(path, b'{"weight_map": {"w": "../m/1.safetensors"}}')
        self.assert_rejected(f"gemm a.npy {path} -o d.npy", "no file in its own folder")


@unittest.skipIf(os.environ.get("POLYGEMM_SANITIZED"), "a sanitizer reserves terabytes")
class Limits(FilesTest):
    def test_one_tensor_of_a_huge_file_is_all_that_is_read(self):
        huge = 10**10
        header = {"w": entry("F64", [4, 2], 0, 64), "rest": entry("U8", [huge], 64, huge)}
        content = safetensors(header, B.tobytes())
        self.write("m.safetensors", content, len(content) + huge)
        self.run_in_little_memory("dequantize m.safetensors:w -o d.npy --backend systolic", 0)
        np.testing.assert_array_equal(np.load(self.folder / "d.npy"), B)

    def test_files_past_a_limit_or_cut_short_are_refused_in_little_memory(self):
        self.save(a=A)
        npy = (self.folder / "a.npy").read_bytes()
        many = {f"layer.{index}": entry("F32", [2, 2], 16 * index, 16) for index in range(180_000)}
        notes = {f"note{index}": "text" for index in range(600_000)}
        matrix = b"%%MatrixMarket matrix array real general\n8000 8000\n"
        gigabyte = 1 << 30
        for name, content, size, words in [
            (
                "a.npy",
                npy.replace(b"(3, 4), }" + 9 * b" ", b"(900000, 40000), }"),
                None,
                "cut short",
            ),
            ("a.npy", npy, gigabyte, "after its array"),
            ("a.npy", npy[:6] + b"\2\0\0\0\0\x10", gigabyte, "claims a header"),
            ("m.safetensors", struct.pack("<Q", 1 << 29), gigabyte, "limit of 16 MiB"),
            ("m.safetensors", safetensors(b"[" * 10**7), None, "nested over 64"),
            (
                "m.safetensors",
                safetensors({"w": entry("U8", [1] * 10**6, 0, 1)}),
                None,
                "256 parts",
            ),
            ("m.safetensors:layer.5", safetensors(many), None, "cut short"),
            (
                "m.safetensors",
                safetensors({"__metadata__": notes, "w": many["layer.5"]}),
                None,
                "cut short",
            ),
            ("m.index.json", b'{"weight_map": {' + b'"a": [], ' * 10**7, None, "cut short"),
            ("m.index.json", b"{}", gigabyte, "over 128 MiB"),
            ("a.mtx", matrix + b"1\n" * 4 * 10**7, None, "cut short"),
            ("a.mtx", matrix[:41], gigabyte, "longer than"),
        ]:
            with self.subTest(words):
                self.write(name.partition(":")[0], content, size)
                self.assertIn(words, self.run_in_little_memory(f"dequantize {name} -o d.npy", 2))
        self.write("r.json", b'{"rows": [' + b"{}, " * 10**7)
        self.assertIn("cut short", self.run_in_little_memory("report r.json -o r.md", 2))
        self.write("d.ini", b"".join(b"[d%d]\nlike = h100\n" % index for index in range(40_000)))
        self.assertIn("up to 1000", self.run_in_little_memory("formats --devices d.ini", 2))
        self.write("s.csv", b"m,n,k\n", gigabyte)
        line = "report --shapes s.csv --predict h100 -o r.md"
        self.assertIn("over 16 MiB", self.run_in_little_memory(line, 2))


class Sheets(FilesTest):
    def test_a_total_is_no_shape(self):
        self.write("s.csv", b"Group;M;N;K\nmine;64;64;64\nTotal;1234;64;64\n")
        said = self.run_command("report --shapes s.csv --predict h100 -o r.csv").stderr
        self.assertIn("the total in line 3", said)
        self.assertNotIn("1234", (self.folder / "r.csv").read_text())


if __name__ == "__main__":
    unittest.main()
