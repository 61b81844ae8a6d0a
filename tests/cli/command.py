"""Runs the command as a user would, in a folder of its own. POLYGEMM names the binary."""

import json
import os
import shlex
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np


class CommandTest(unittest.TestCase):
    command = str(Path(os.environ["POLYGEMM"]).resolve())

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_command(self, line, status=0, **environment):
        result = subprocess.run(
            [self.command, *shlex.split(line)],
            cwd=self.folder,
            env={**os.environ, "POLYGEMM_SELFTEST": "", **environment},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def json_of(self, line, **environment):
        return json.loads(self.run_command(f"{line} --json", **environment).stdout)

    def save(self, **arrays):
        for name, array in arrays.items():
            np.save(self.folder / name, array)

    def save_safetensors(self, **tensors):
        header, data = {"__metadata__": {"format": "pt"}}, b""
        for name, (dtype, array) in tensors.items():
            span = [len(data), len(data) + array.nbytes]
            header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": span}
            data += array.tobytes()
        text = json.dumps(header).encode()
        (self.folder / "m.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)

    def product(self, line):
        self.run_command(f"gemm {line} -o d.npy --check")
        return np.load(self.folder / "d.npy")

    def assert_rejected(self, line, words):
        (self.folder / "d.npy").write_bytes(b"earlier result")
        before = sorted(self.folder.iterdir())
        message = self.run_command(line, status=2).stderr
        self.assertIn(words, message)
        self.assertEqual(message.count("\n"), 1, message)
        self.assertEqual((self.folder / "d.npy").read_bytes(), b"earlier result")
        self.assertEqual(sorted(self.folder.iterdir()), before)
