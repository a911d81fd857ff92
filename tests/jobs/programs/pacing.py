"""What the programs share. Each is run as `python FILE CASE [SECONDS]`, and a case is one of its functions."""

import sys
import time

MIB = 2**20
SECONDS = float(sys.argv[2]) if len(sys.argv) > 2 else 15


def steps(pause_s=0.1, share=1):
    """Count steps for a share of the run. After a late step the next ones come sooner, so that rates hold."""
    began, step = time.monotonic(), 0
    while time.monotonic() - began < share * SECONDS:
        yield step
        step += 1
        if pause_s:
            time.sleep(max(0, began + step * pause_s - time.monotonic()))


def rest(share=1):
    time.sleep(share * SECONDS)


def main(cases):
    cases[sys.argv[1]]()
