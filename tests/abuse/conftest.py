import resource
import socket
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.abuse.support import INTERVAL_S, SMALL, gpus_up, with_files
from tests.support.driver import hopper
from tests.support.scrapes import eventually

# The daemon with one more collector, which notes the tick that each of its rounds began in.
_COUNTING = """
import sys, time
from rigvitals.cli import main
from rigvitals.daemon import registry
def note():
    with open(sys.argv[1], "a") as file:
        print(time.monotonic(), file=file)
    return ()
registry.COLLECTORS["rounds"] = registry.Entry(note, lambda c, r: ())
registry.BY_COLLECTOR["rounds"] = {}
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def start(serve, driver, tmp_path):
    """A daemon that must miss no round and log no traceback while the test abuses it."""
    rounds, daemons = tmp_path / "rounds", []

    def start(*flags, files=None):
        driver.install(hopper(0), hopper(1))
        command = [*with_files(files), sys.executable, "-c", _COUNTING, rounds]
        daemons.append(serve("--interval", f"{INTERVAL_S}s", *flags, command=command))
        daemons[0].until(gpus_up, SMALL)
        return daemons[0]

    yield start
    so_far = len(rounds.read_text().split())
    times = eventually(lambda: len(found := rounds.read_text().split()) > so_far and list(map(float, found)))
    # Rounds are on a grid, so the count follows from the span. The first and the last may each be a little late.
    assert len(times) >= 1 + (times[-1] - times[0]) / INTERVAL_S - 0.95
    assert "Traceback" not in daemons[0].log
    assert "Too many open files" not in daemons[0].log


@pytest.fixture
def connect():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with ExitStack() as stack:

        def connect(daemon, sending=b"", narrow=False):
            client = stack.enter_context(socket.socket())
            if narrow:  # so that the kernel cannot take a whole reply off the daemon's hands
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            client.settimeout(30)
            client.connect(("127.0.0.1", daemon.port))
            with suppress(ConnectionError):
                client.sendall(sending)
            return client

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
