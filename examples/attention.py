"""Causal attention as a textbook writes it. It becomes one flash kernel, which never stores the scores."""

import math

import numpy as np

import vyre_dialect


@vyre_dialect.jit
def attention(q, k, v):
    heads, length, depth = q.shape
    out = np.empty(v.shape, v.dtype)
    for h in range(heads):
        for i in range(length):
            weights = np.empty(length, np.float32)
            largest = -math.inf
            for j in range(i + 1):
                score = 0.0
                for d in range(depth):
                    score += np.float32(q[h, i, d]) * np.float32(k[h, j, d])
                weights[j] = score / math.sqrt(depth)
                largest = max(largest, weights[j])
            total = 0.0
            for j in range(i + 1):
                weights[j] = math.exp(weights[j] - largest)
                total += weights[j]
            for d in range(v.shape[2]):
                mixed = 0.0
                for j in range(i + 1):
                    mixed += weights[j] * np.float32(v[h, j, d])
                out[h, i, d] = mixed / total
    return out


if __name__ == "__main__":
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 48, 32)).astype(np.float16)
    np.testing.assert_allclose(attention(q, k, v), attention.__wrapped__(q, k, v), atol=2e-3)
    print(*attention.specialize(q, k, v).remarks, sep="\n")
