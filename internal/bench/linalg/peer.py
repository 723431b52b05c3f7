"""NumPy's matrix product, on OpenBLAS."""

import harness
import numpy as np


def gemm(a, b, calls):
    c = np.empty((len(a), b.shape[1]), a.dtype)

    def work():
        for _ in range(int(calls)):
            np.matmul(a, b, out=c)

    return harness.best_of(work)[0], c


harness.serve(gemm)
