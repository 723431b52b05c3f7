"""llama.cpp's sampler chain, through its shared library."""

import ctypes as c
import math
import os
import sys
import time

import harness
import numpy as np

TOKEN = np.dtype([("id", "<i4"), ("logit", "<f4"), ("p", "<f4")])


class Candidates(c.Structure):
    _fields_ = [("data", c.c_void_p), ("size", c.c_size_t), ("selected", c.c_int64), ("sorted", c.c_bool)]


class ChainParams(c.Structure):
    _fields_ = [("no_perf", c.c_bool)]


llama = c.CDLL(os.path.join(sys.prefix, "lib", "libllama.dylib" if sys.platform == "darwin" else "libllama.so"))


def call(name, *arguments):
    function = getattr(llama, "llama_sampler_" + name)
    function.restype = c.c_void_p
    return c.c_void_p(function(*arguments))


def chain(logits, temperature, top_k, top_p, min_p):
    """Time llama_sampler_apply alone. A real caller also has to fill the candidates."""
    stages = [call("init_top_k", int(top_k))] if top_k else []
    stages += [call("init_top_p", c.c_float(top_p), c.c_size_t(1))] if top_p < 1 else []
    stages += [call("init_min_p", c.c_float(min_p), c.c_size_t(1))] if min_p else []
    stages += [call("init_temp", c.c_float(temperature))] if temperature not in (0, 1) else []
    stages += [call("init_dist", 1) if temperature else call("init_greedy")]
    sampler = call("chain_init", ChainParams(True))
    for stage in stages:
        call("chain_add", sampler, stage)

    fresh = np.zeros(len(logits), TOKEN)
    fresh["id"], fresh["logit"] = np.arange(len(logits)), logits
    tokens, apply, best = fresh.copy(), llama.llama_sampler_apply, math.inf

    def work():
        nonlocal best
        tokens.view("u1")[:] = fresh.view("u1")
        candidates = Candidates(tokens.ctypes.data, len(tokens), -1, False)
        pointer = c.byref(candidates)
        start = time.perf_counter()
        apply(sampler, pointer)
        best = min(best, time.perf_counter() - start)
        return candidates.size if temperature else 1

    kept = harness.best_of(work)[1]
    call("free", sampler)
    return best, [kept]


harness.serve(chain)
