"""POT's exact and entropic solvers."""

import math
import signal
import time
import warnings

import harness
import numpy as np
import ot

warnings.simplefilter("ignore")


def exact(a, b, cost):
    return harness.best_of(lambda: ot.emd2(a, b, cost, numItermax=10**9))


METHODS = ["sinkhorn", "sinkhorn_stabilized", "sinkhorn_epsilon_scaling", "sinkhorn_log"]


def sinkhorn(a, b, cost, epsilon, tolerance, patience):
    """Time the fastest method whose L1 marginal error reaches the tolerance.

    POT stops on the L2 error, so its threshold starts at the tolerance and falls
    only as far as needed. Each run is cut short at the best time so far, or at
    `patience` seconds. The values are the method's index and its linear cost, or
    -1 and 0 if none arrived in time.
    """
    best, values = patience, [-1, 0]
    for index, method in enumerate(METHODS):
        solve = getattr(ot.bregman, method)
        threshold = tolerance
        for _ in range(4):
            # This method compares the squared error with its threshold.
            stop = threshold**2 if method == "sinkhorn_epsilon_scaling" else threshold
            seconds, plan = within(best, lambda: solve(a, b, cost, epsilon, numItermax=10**7, stopThr=stop))
            if plan is None:
                break
            error = np.abs(plan.sum(1) - a).sum() + np.abs(plan.sum(0) - b).sum()
            if error <= tolerance:
                if seconds < 3:
                    seconds = min(seconds, harness.best_of(lambda: solve(a, b, cost, epsilon, numItermax=10**7, stopThr=stop))[0])
                best, values = seconds, [index, (plan * cost).sum()]
                break
            if not error < 10 * math.sqrt(len(b)) * threshold:
                break  # it broke down
            threshold *= 0.7 * tolerance / error
    return best, values


def within(seconds, work):
    """Return the time and result of work(), or no result if it takes too long."""

    def expire(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    start = time.perf_counter()
    try:
        result = work()
        return time.perf_counter() - start, result
    except TimeoutError:
        return seconds, None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


harness.serve(exact, sinkhorn)
