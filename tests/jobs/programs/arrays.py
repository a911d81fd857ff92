"""NumPy, with a known use of memory."""

import numpy as np
from pacing import MIB, main, steps

kept = []


def small_leak_beside_a_large_temporary(leaks=True):
    for _ in steps(0.2):
        temporary = np.ones(96 * MIB // 8)
        result = temporary[: MIB // 16].copy()  # the leak
        temporary *= 2
        del temporary
        if leaks:
            kept.append(result)


def large_temporary():
    small_leak_beside_a_large_temporary(leaks=False)


if __name__ == "__main__":
    main(globals())
