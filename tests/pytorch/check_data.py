"""Holds the io library to NumPy's .npy files, the safetensors package and PyTorch's resizing.

Usage: check_data.py BUILD_DIR
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch.nn.functional import interpolate


def load(program, array, version=None, resize=()):
    """The array as a loader gives it after a trip through a .npy file and a safetensors file."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.npy"), Path(folder, "out.safetensors")
        with source.open("wb") as file:
            np.lib.format.write_array(file, array, version)
        subprocess.run([program, source, result, *map(str, resize)], check=True)
        return load_file(result)["inputs"]


def check_npy(program, random):
    codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
    cases = list(itertools.product(codes, "<>", "CF", [(1, 0), (2, 0), (3, 0)]))
    for code, byte_order, layout, version in cases:
        shape = random.integers(1, 5, random.integers(1, 6))
        values = random.uniform(0 if code[0] in "ub" else -100, 2 if code == "b1" else 100, shape)
        array = (values if code[0] == "f" else np.trunc(values)).astype(byte_order + code, order=layout)
        np.testing.assert_array_equal(load(program, array, version), array.astype(np.float64), strict=True)
    return len(cases)


def check_resize(program, random, draws=100):
    for _ in range(draws):
        images = random.integers(0, 256, (2, 3, *random.integers(1, 70, 2)), dtype=np.uint8)
        size = random.integers(2, 70, 2).tolist()
        wanted = interpolate(torch.from_numpy(images).double(), size, mode="bilinear", antialias=True)
        np.testing.assert_allclose(load(program, images, resize=size), wanted.numpy(), rtol=0, atol=2e-4)
    return draws


def main():
    program = Path(sys.argv[1], "bin", "load_npy")
    random = np.random.default_rng(0)
    print(f"{check_npy(program, random)} .npy files and {check_resize(program, random)} resized batches agree")


if __name__ == "__main__":
    main()
