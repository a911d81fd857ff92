"""`top` in a real pseudo-terminal, against the real daemon, as a terminal emulator shows it."""

import fcntl
import os
import pty
import re
import select
import signal
import socket
import struct
import subprocess
import termios
from contextlib import contextmanager

import psutil
import pyte
import pytest

from tests.support.cluster import GIB, Node, pod_uid
from tests.support.driver import hopper
from tests.support.programs import RIGVITALS, Daemon, rigvitals
from tests.support.scrapes import eventually, write_tree

ESC, UP, DOWN, HOME, END, PAGE_DOWN = b"\x1b", b"\x1b[A", b"\x1b[B", b"\x1b[H", b"\x1bOF", b"\x1b[6~"
BARS = "[▁-█][▁-█ ]*"  # a busy machine misses rounds


class Terminal:
    def __init__(self, columns, rows):
        self.ours, self.theirs = pty.openpty()
        self.written = bytearray()
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        self.resize(columns, rows)

    def resize(self, columns, rows):
        self._screen.resize(rows, columns)
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def text(self):
        while select.select([self.ours], [], [], 0.02)[0]:
            self.written += (data := os.read(self.ours, 65536))
            self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self._screen.display)

    def after(self, keys, *patterns, without="(?!)"):
        """Press the keys, and return the first screen that has every pattern."""

        def shown():
            text = self.text()
            return all(re.search(p, text, re.MULTILINE) for p in patterns) and not re.search(without, text) and text

        os.write(self.ours, keys)
        try:
            return eventually(shown)
        except AssertionError:
            pytest.fail(f"wanted {patterns} without {without}:\n{self.text()}")

    def is_taken(self):
        self.text()
        return self.written.rfind(b"\x1b[?1049h") > self.written.rfind(b"\x1b[?1049l")


@contextmanager
def running(command, columns, rows, **environment):
    terminal = Terminal(columns, rows)
    terminal.settings = termios.tcgetattr(terminal.theirs)
    inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    terminal.process = subprocess.Popen(
        ["setsid", "--ctty", *command],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs),
        env=inherited | {"PYTHONIOENCODING": "utf-8"} | environment,
    )
    try:
        yield terminal
    finally:
        if terminal.process.poll() is None:
            for process in (*psutil.Process(terminal.process.pid).children(), terminal.process):
                process.kill()
        terminal.process.wait()
        os.close(terminal.ours)
        os.close(terminal.theirs)
    assert b"Traceback" not in terminal.written
    assert b"SECRET" not in terminal.written


def top(*daemons, columns=80, rows=24, **environment):
    addresses = [f"127.0.0.1:{getattr(daemon, 'port', daemon)}" for daemon in daemons]
    return running([*RIGVITALS, "top", "--interval", "200ms", *addresses], columns, rows, **environment)


def in_order(*words):
    return "(?s:.*)".join(words)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("demo") / "log", "--demo", "--interval", "200ms") as daemon:
        eventually(lambda: daemon.api("now")["workloads"])
        yield daemon


def test_the_demo_at_80_columns_has_its_advice_its_columns_and_its_histories_beside_a_mute_node(demo):
    rows = [
        rf"^ +0 +{BARS} \d+ % +{BARS} 68.0/79.6 GiB",
        r"^ WORKLOAD .* OOM IN +KILLS +BOUND BY$",
        rf"busy +{BARS} \d+ % +cores +{BARS} 5.5 +mem +{BARS} 42.0/128 GiB",
        r"^ +0 +4100 +simulated +python +68.0 GiB +\d+ % +simulated/healthy-training",
        r"^ \d\d:\d\d:\d\d  \S",
    ]
    with socket.create_server(("127.0.0.1", 0)) as mute, top(mute.getsockname()[1], demo, rows=80) as terminal:
        screen = terminal.after(b"", r"\? keys$", "waiting for the CPU", *rows)
    words = " ".join(screen.split())
    rows_written = re.split(r"\x1b\[\d+;1H", terminal.written.decode(errors="ignore"))
    assert max(len(re.sub(r"\x1b\[[\d;?]*.", "", row)) for row in rows_written) <= 80
    assert screen.startswith("rigvitals   1 of 2 nodes")
    assert "Move its work away, then reset it." in words
    assert "Give it more CPUs or data-loader workers, or move preprocessing off the CPU or ahead of the run." in words


def test_the_keys_lead_from_a_gpu_to_its_workload_and_back_and_sort_and_filter(demo):
    with top(demo) as terminal:
        terminal.after(b"", "need attention", r"^-- more lines: \d+ below \(.*workloads, processes", "/ filter")
        terminal.after(b"\t" + DOWN * 3 + UP + b"j", "^>  3 ")
        terminal.after(b"\r", "^GPU 3 of ", "^>simulated/straggling-training", "^ Busy .* peak", "Esc back")
        terminal.after(b"\r", "^simulated/straggling-training on ", "^>  1 ", "^ Memory 150 GiB .* limit 384 GiB")
        terminal.after(DOWN + b"\r", "^GPU 2 of ")
        terminal.after(ESC, "^simulated/straggling-training on ", "^>  2 ")
        terminal.after(ESC + ESC, "^>  3 ", "e events")

        terminal.after(b"\t", in_order("^>simulated/healthy", "^ simulated/straggling", "^ simulated/idle"))
        terminal.after(b"ssss", "sorted by CPU, descending", in_order("^ simulated/straggling", "^ simulated/healthy"))
        terminal.after(b"r", "CPU, ascending", in_order("^ simulated/idle", "^ simulated/web", "^ simulated/starved"))
        terminal.after("/quü".encode(), "filter: quü_", "Nothing matches the filter")
        terminal.after(
            b"\x7f\x7f\x7fLEAK\r" + END,
            "filter: LEAK ",
            "^> +5 .* model-server|^>.*leaking-server",
            without="4100|/web ",
        )
        terminal.after(ESC, without="filter: ")
        terminal.after(HOME, "^rigvitals")
        terminal.after(PAGE_DOWN, r"more lines: \d\d above")

        terminal.resize(170, 70)
        terminal.after(b"", r"^ WORKLOAD +GPUS +BUSY .* MEMORY .* BOUND BY$", "PCIE +NVLINK", "^rigvitals")
        terminal.resize(50, 12)
        terminal.after(b"?", "^Keys", "^q quit")
        os.write(terminal.ours, b"q")
        eventually(lambda: not terminal.is_taken())
        assert terminal.process.wait(30) == 0


@pytest.mark.parametrize(("way_out", "status"), [(b"\x03", 130), (signal.SIGTERM, 143)])
def test_a_terminal_that_is_not_utf_8_is_served_and_put_back(demo, way_out, status):
    with top(demo, rows=70, PYTHONIOENCODING="ascii") as terminal:
        terminal.after(b"", r"^ +6 +_[_ ]* 0 %", "j k Tab move")
        terminal.after(b"/\xff\xfeq", "^filter: q_")
        assert termios.tcgetattr(terminal.theirs) != terminal.settings
        os.write(terminal.ours, way_out) if isinstance(way_out, bytes) else terminal.process.send_signal(way_out)
        eventually(lambda: not terminal.is_taken())
        assert terminal.process.wait(30) == status
        assert termios.tcgetattr(terminal.theirs) == terminal.settings
        assert terminal.written.isascii()


def test_ctrl_z_gives_the_terminal_to_the_shell_and_fg_takes_it_again(demo):
    """A shell with no line editing leaves the terminal's settings as it finds them."""
    script = 'set -m; "$@"; echo "stopped, $?"; read line; fg; echo "ended, $?"; read line'
    with running(["sh", "-c", script, "sh", *RIGVITALS, "top", f"127.0.0.1:{demo.port}"], 80, 24) as terminal:
        terminal.after(b"", "need attention")
        terminal.after(b"\x1a", f"stopped, {128 + signal.SIGTSTP}")
        assert (terminal.is_taken(), termios.tcgetattr(terminal.theirs)) == (False, terminal.settings)
        os.write(terminal.ours, b"\n")
        eventually(terminal.is_taken)
        terminal.after(b"?", "^Keys")
        terminal.after(b"q", "ended, 0")
        assert (terminal.is_taken(), termios.tcgetattr(terminal.theirs)) == (False, terminal.settings)


def test_a_killed_pod_with_the_longest_name_on_16_gpus_can_be_read_and_found_again(serve, driver, tmp_path):
    node, namespace, pod = Node(tmp_path / "node"), "n" * 62 + "s", "p" * 62 + "d"
    write_tree(node.root / "log", {f"pods/{namespace}_{pod}_{pod_uid(pod)}/main/0.log": ""})
    cgroup = node.pod(pod, logs=False, anon=3 * GIB, limit=4 * GIB, pids=[10])
    node.process(10, cgroup, name="訓練e\u0301".encode())
    node.pod("web")
    driver.install(*(hopper(index, **{"compute.0": f"10 {GIB}"}) for index in range(16)))
    daemon = serve("--interval", "200ms", *node.flags())
    eventually(lambda: any(len(workload["gpus"]) == 16 for workload in daemon.api("now")["workloads"]))

    once = rigvitals("top", "--once", f"127.0.0.1:{daemon.port}", env=os.environ | {"COLUMNS": "80"}).stdout
    assert max(map(len, once.splitlines())) <= 80
    assert re.search(rf"\n {namespace}/\n {pod}\n +0-15 +16.0 GiB +- +0 +\w+\n.* 3.0/4.0 GiB\n", once)
    assert re.search(rf"\n +15 +10 +root +訓練e\u0301 +1.0 GiB +\d+ %\n +{namespace}/\n +{pod}\n", once)
    assert "SECRET" not in once

    with top(daemon) as terminal:
        terminal.after(b"", "16 GPUs")
        node.pod(pod, logs=False, anon=4 * GIB, limit=4 * GIB, kills=1)
        terminal.after(b"e", rf"\d\d:\d\d:\d\d  {namespace}/\n +{pod} had\s+a\s+process\s+killed")
        driver.install(*map(hopper, range(16)))
        (node.root / f"cgroup{node.pod_path(pod)}").rename(tmp_path / "gone")  # all at once, as the kernel does
        eventually(lambda: daemon.api("now")["ended_workloads"])
        terminal.after(b"\x1b[D/ppd\r", "^ ENDED WORKLOAD +GPUS +ENDED AT +KILLS", rf"{pod}\n +\S+ +\d\d:\d\d:\d\d +1$")
        terminal.after(
            b"\t\r", "ended at .* OOM kills 1", "^ Memory 4.0 GiB +peak 4.0 GiB +limit 4.0 GiB", "4.0 GiB .*█"
        )
