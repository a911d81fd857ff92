import json
import os
import pty
import select
import socket
import subprocess
import termios

from tests.support.cluster import GIB, Node
from tests.support.driver import hopper, uuid
from tests.support.programs import RIGVITALS, free_port, rigvitals
from tests.support.scrapes import eventually


def test_this_machine_needs_no_daemon(driver):
    driver.install(hopper(0), hopper(1, power_mw=100_000, utilization=20))
    seen = json.loads(rigvitals("top", "--json").stdout)
    assert [gpu["uuid"] for gpu in seen["nodes"][0]["gpus"]] == [uuid(0), uuid(1)]
    assert (seen["totals"]["power_watts"], seen["totals"]["utilization_ratio"]) == (400, 0.5)


def test_a_gpu_seen_twice_counts_once_and_dead_nodes_are_marked(serve, driver):
    driver.install(hopper(0), hopper(1))
    daemons = [serve("--interval", "200ms") for _ in range(2)]
    for daemon in daemons:
        daemon.until(lambda scrape: len(scrape.select("gpu_bottleneck")) == 2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ports = [mute.getsockname()[1], free_port(), *(daemon.port for daemon in daemons)]
        addresses = [f"127.0.0.1:{port}" for port in ports]
        seen = json.loads(rigvitals("top", "--json", *addresses).stdout)
        text = rigvitals("top", "--once", *addresses).stdout
    assert [node["reachable"] for node in seen["nodes"]] == [False, False, True, True]
    assert (seen["totals"]["gpus"], seen["totals"]["power_watts"]) == (2, 600)
    assert "2 of 4 nodes   2 GPUs, 2 healthy" in text
    assert f"{ports[1]}: unreachable (Connection refused)" in text


def test_a_script_can_tell_that_nothing_answered():
    assert rigvitals("top", "--once", f"127.0.0.1:{free_port()}").returncode == 1
    wrong = rigvitals("top", "ftp://user:secret@somewhere")
    assert wrong.returncode == 2
    assert "secret" not in wrong.stderr


def test_no_name_acts_on_the_terminal_and_q_puts_it_back(serve, driver, tmp_path):
    node = Node(tmp_path / "node")
    node.process(10, "/user.slice", name="\x1b]0;hi\x07\x9b2J".encode())
    driver.install(hopper(0, **{"compute.0": f"10 {GIB}"}))
    daemon = serve("--interval", "200ms", *node.flags())
    ours, theirs = pty.openpty()
    settings, screen = termios.tcgetattr(theirs), bytearray()

    def shows(words):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return words in screen

    command = [*RIGVITALS, "top", f"127.0.0.1:{daemon.port}"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, env=os.environ | {"LINES": "60"}) as top:
        try:
            eventually(lambda: shows(rb"\x1b]0;hi\x07\x9b2J"))
        finally:
            os.write(ours, b"q")
        eventually(lambda: shows(b"\x1b[?1049l"))
    assert top.returncode == 0
    assert not any(code in screen.decode() for code in ("\x1b]", "\x07", "\x9b"))
    assert termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)
