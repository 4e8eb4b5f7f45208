"""What a repeated call of a `jit` function costs on top of the call of its `Program`.

Both end in the same call, which is replaced here by one that returns at once. So no GPU is needed.
"""

import timeit
from functools import partial
from importlib.util import find_spec
from unittest import mock

import numpy as np

import vyre_dialect


@vyre_dialect.jit
def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += np.float32(a[i, k]) * np.float32(b[k, j])


def extra_microseconds(arrays, calls=100, rounds=500):
    program = matmul.specialize(*arrays)
    with mock.patch.object(vyre_dialect.Program, "__call__", lambda *arguments, **keywords: None):
        ours, plain = (min(timeit.repeat(partial(f, *arrays), number=calls, repeat=rounds)) for f in (matmul, program))
    return (ours - plain) / calls * 1e6


if __name__ == "__main__":
    arrays = [np.ones((64, 64), dtype) for dtype in (np.float16, np.float16, np.float32)]
    print(f"numpy arrays: {extra_microseconds(arrays):.1f} us")
    if find_spec("torch"):
        import torch

        print(f"PyTorch tensors: {extra_microseconds(list(map(torch.from_numpy, arrays))):.1f} us")
