"""The Python end of package bench.

A peer.py defines functions that take arrays and numbers by keyword and return
(seconds, values), and ends with harness.serve(function, ...).
"""

import json
import math
import os
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

_budget = 1.0


def best_of(work):
    """Return the shortest time of work() and its last result, as Run.Time does."""
    best, runs, began = math.inf, 0, time.perf_counter()
    while time.perf_counter() - began < _budget or (runs < 2 and best < 3):
        start = time.perf_counter()
        result = work()
        best, runs = min(best, time.perf_counter() - start), runs + 1
    return best, result


def serve(*functions):
    """Answer requests until standard input closes."""
    global _budget
    by_name = {f.__name__: f for f in functions}
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not corrupt an answer
    while line := requests.readline():
        request = json.loads(line)
        arguments, _budget = request["Numbers"] or {}, request["Budget"]
        for name in request["Order"] or []:
            spec = request["Arrays"][name]
            arguments[name] = np.empty(spec["shape"], spec["type"])
            requests.readinto(arguments[name].data.cast("B"))
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(request["Threads"])
        with threadpool_limits(request["Threads"]):
            seconds, values = by_name[request["Function"]](**arguments)
        values = np.asarray(values, "<f8").ravel()
        answers.write(np.array([seconds, values.size], "<f8").tobytes() + values.tobytes())
        answers.flush()
