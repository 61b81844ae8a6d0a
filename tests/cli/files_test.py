"""Files as people have them, and files that would cost too much to read."""

import gzip
import json
import os
import shlex
import struct
import subprocess
import unittest
import zipfile
from unittest import mock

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


class Npz(FilesTest):
    def test_stored_and_compressed(self):
        # It spans several of the pieces in which a member is unpacked.
        large = np.random.default_rng(1).normal(size=(600, 500))
        for save in (np.savez, np.savez_compressed):
            save(self.folder / "both.npz", a=np.asfortranarray(A), x=B[:, 1], notes=np.array(["a"]))
            save(self.folder / "one.npz", B.astype(">i2"))
            np.testing.assert_array_equal(self.product("both.npz:a one.npz"), A @ B)
            np.testing.assert_array_equal(self.product("both.npz:a.npy both.npz:x"), A @ B[:, 1])
            save(self.folder / "large.npz", large)
            self.run_command("dequantize large.npz:arr_0 -o d.npy")
            np.testing.assert_array_equal(np.load(self.folder / "d.npy"), large)

    def test_the_records_of_a_file_over_4_gib(self):
        with mock.patch("zipfile.ZIP64_LIMIT", 16):
            np.savez_compressed(self.folder / "m.npz", a=A, b=B)
        self.assertIn(b"PK\6\6", (self.folder / "m.npz").read_bytes())
        np.testing.assert_array_equal(self.product("m.npz:a m.npz:b"), A @ B)

    def test_each_fault_is_named(self):
        np.savez(self.folder / "m.npz", a=A, w=B, w_scale=2.0)
        np.savez(self.folder / "layer.npz", weight=np.int8(A), SCB=B)
        with zipfile.ZipFile(self.folder / "lzma.npz", "w", zipfile.ZIP_LZMA) as file:
            file.writestr("a.npy", "x")
        whole = (self.folder / "m.npz").read_bytes()
        self.write("cut.npz", whole[:-30])
        self.write("changed.npz", whole.replace(A.tobytes(), (-A).tobytes()))
        for source, words in [
            ("m.npz", "3 arrays: a, w, w_scale"),
            ("m.npz:b", "no array 'b'"),
            ("m.npz:w", "beside 'w_scale'"),
            ("layer.npz:weight", "beside 'SCB'"),
            ("lzma.npz", "other than deflate"),
            ("cut.npz:a", "cut short"),
            ("changed.npz:a", "checksum"),
        ]:
            self.assert_rejected(f"dequantize {source} -o d.npy", words)


class SciPy(FilesTest):
    """The arrays are those that scipy.sparse.save_npz writes."""

    DENSE = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [7, 0, 0, 0]])

    def sparse(self, form, data=(1, 2, 3, 4), shape=(3, 4), **indices):
        indices = {name: np.int32(values) for name, values in indices.items()}
        np.savez_compressed(self.folder / "s.npz", format=form, data=data, shape=shape, **indices)

    def test_each_layout_is_read_as_dense_and_repeated_entries_add_up(self):
        self.save(b=B)
        for form, data, indices in [
            (b"csr", [1, 2, 3, 4], {"indices": [1, 3, 0, 0], "indptr": [0, 2, 2, 4]}),
            (b"csc", [7, 1, 2], {"indices": [2, 0, 0], "indptr": [0, 1, 2, 2, 3]}),
            (b"coo", [3, 2, 1, 4], {"row": [2, 0, 0, 2], "col": [0, 3, 1, 0]}),
        ]:
            for factor in (np.int8(1), np.float32(0.5), np.complex64(1 - 2j)):
                self.sparse(form, np.int8(data) * np.array([factor]), **indices)
                np.testing.assert_array_equal(self.product("s.npz b.npy"), factor * self.DENSE @ B)
        self.sparse(b"csr", [], indices=[], indptr=[0, 0, 0, 0])
        np.testing.assert_array_equal(self.product("s.npz b.npy"), np.zeros((3, 2)))

    def test_each_fault_is_named(self):
        sound = {"form": b"csr", "indices": [1, 3, 0, 0], "indptr": [0, 2, 2, 4]}
        for change, words in [
            ({"form": b"dia"}, "tocsr()"),
            ({"form": b"coo"}, "lacks the array 'row'"),
            ({"indices": [1, 4, 0, 0]}, "'indices' holds 4, which is not from 0 to 3"),
            ({"indices": [1, 3, 0]}, "3 numbers in place of 4"),
            ({"indptr": [0, 3, 2, 4]}, "'indptr' does not rise"),
            ({"data": np.ones((2, 2))}, "'data' is no vector"),
            ({"shape": (3, 1 << 44)}, "more than the host has"),
        ]:
            self.sparse(**sound | change)
            self.assert_rejected("dequantize s.npz -o d.npy", words)


class Gzip(FilesTest):
    def test_an_array(self):
        self.save(a=A, b=B)
        packed = gzip.compress((self.folder / "a.npy").read_bytes())
        self.write("a.npy.gz", packed)
        np.testing.assert_array_equal(self.product("a.npy.gz b.npy"), A @ B)
        for content in (packed[:-4], packed[:-8] + bytes(4) + packed[-4:]):
            self.write("a.npy.gz", content)
            self.assert_rejected("gemm a.npy.gz b.npy -o d.npy", "cut short or damaged")


class MatrixMarket(FilesTest):
    def test_compressed_and_with_one_percent_sign(self):
        text = b"%MatrixMarket matrix array real general\n3 4\n"
        text += b"".join(b"%g\n" % number for number in A.T.flat)
        self.save(b=B)
        packed = gzip.compress(text)
        # Parallel compressors write a file in several members.
        in_two = gzip.compress(text[:50]) + gzip.compress(text[50:])
        for name, content in (("a.mtx", text), ("a.mtx.gz", packed), ("A.MTX.GZ", in_two)):
            self.write(name, content)
            np.testing.assert_array_equal(self.product(f"{name} b.npy"), A @ B)
        for content in (packed[:-4], packed[:30], packed[:-8] + bytes(4) + packed[-4:]):
            self.write("a.mtx.gz", content)
            self.assert_rejected("gemm a.mtx.gz b.npy -o d.npy", "cut short or damaged")


class Spellings(FilesTest):
    def test_every_flag_takes_the_names_of_pytorch_and_numpy(self):
        self.save(a=A / 7, b=B)
        ours = self.product("a.npy b.npy --a-format e4m3:row --b-format bf16 --out-format f16")
        flags = "--a-format float8_e4m3fn:row --b-format torch.bfloat16 --out-format np.float16"
        theirs = self.product(f"a.npy b.npy {flags}")
        self.assertEqual((theirs.dtype, theirs.tobytes()), (np.float16, ours.tobytes()))
        for name in ("complex64", "complex128"):
            self.assertEqual(self.product(f"a.npy b.npy --out-format {name}").dtype, name)
        line = "quantize a.npy -o q.safetensors --format int8:row"
        self.assertEqual(self.json_of(line)["format"], "i8:row")
        self.assert_rejected("gemm a.npy b.npy -o d.npy --out-format fp16:row", "--out-format")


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
    def npz(self, member, claimed_bytes=None):
        path = self.folder / "made.npz"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
            file.writestr("a.npy", member)
            file.getinfo("a.npy").file_size = claimed_bytes or len(member)
        return path.read_bytes()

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
            ("a.mtx.gz", gzip.compress(matrix + b"1\n" * 4 * 10**7, 1), None, "cut short"),
            ("a.mtx.gz", gzip.compress(matrix[:41] + bytes(10**8), 1), None, "longer than"),
            ("a.npy.gz", gzip.compress(npy + bytes(15 * 10**7), 1), None, "after its array"),
            ("a.npz", self.npz(npy + bytes(15 * 10**7)), None, "after its array"),
            ("a.npz", self.npz(npy, claimed_bytes=1 << 40), None, "does not unpack"),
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
