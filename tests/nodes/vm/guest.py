"""A virtual machine with no network, driven through QEMU's guest agent. What it writes to its disk is thrown away."""

import base64
import json
import os
import socket
import subprocess
import time
from typing import NamedTuple

from tests.support.needs import program
from tests.support.scrapes import eventually

_PATIENCE_S = 300


class Done(NamedTuple):
    status: int
    output: str  # both streams


class Guest:
    def __init__(self, image, folder, archive):
        """`archive` becomes the guest's second disk. The third has an empty ext4."""
        self._image, self._folder, self._archive = image, folder, archive
        self._qemu = self._agent = None

    def boot(self):
        self._start()
        eventually((self._folder / "agent").exists)
        self._agent = socket.socket(socket.AF_UNIX)
        self._agent.settimeout(_PATIENCE_S)
        self._agent.connect(str(self._folder / "agent"))
        self._replies = self._agent.makefile("rb")
        try:
            self._call("guest-ping")
        except (OSError, ValueError) as error:
            raise AssertionError(self.console()) from error

    def _start(self):
        image, folder = self._image, self._folder
        (console := folder / "console").write_text("")
        subprocess.run([program("mke2fs"), "-q", "-t", "ext4", folder / "scratch", "16M"], check=True)
        # fmt: off
        command = [
            program("setpriv"), "--pdeathsig=KILL", program("qemu-system-x86_64"),
            "-accel", "tcg", "-smp", "2", "-m", "3G",  # emulated: nested hosts may offer a KVM that does not work
            "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio",
            "-kernel", image / "vmlinuz", "-initrd", image / "initrd.img",
            "-append", "root=/dev/vda rw console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off",
            "-drive", f"file={image}/disk,format=raw,if=virtio,snapshot=on",
            "-drive", f"file={self._archive},format=raw,if=virtio,readonly=on",
            "-drive", f"file={folder}/scratch,format=raw,if=virtio",
            "-chardev", f"socket,id=agent,path={folder}/agent,server=on,wait=off", "-device", "virtio-serial",
            "-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0", "-device", "virtio-rng",
        ]
        # fmt: on
        with console.open("ab") as log:
            environment = os.environ | {"TMPDIR": str(folder)}
            self._qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)

    def close(self):
        if self._agent:
            self._agent.close()
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()

    def console(self):
        return (self._folder / "console").read_text(errors="replace")[-4000:]

    def attempt(self, script, user="root", input=b""):
        """Run a shell script, in the user's home, and wait for it and for whatever keeps its output open."""
        shell = ["bash", "-ec", f"exec 2>&1; cd ~{user}; {script}"]
        become = [f"--reuid={user}", f"--regid={user}", "--init-groups", "--reset-env"]
        request = {"path": "setpriv", "arg": [*become, *shell], "capture-output": True}
        pid = self._call("guest-exec", request | {"input-data": base64.b64encode(input or b"\n").decode()})["pid"]
        began = time.monotonic()
        while not (state := self._call("guest-exec-status", {"pid": pid}))["exited"]:
            waited_s = time.monotonic() - began
            assert waited_s < _PATIENCE_S, f"it never ended: {script}"
            time.sleep(min(0.5, 0.05 + waited_s / 10))
        output = base64.b64decode(state.get("out-data", "")).decode(errors="replace")
        return Done(state.get("exitcode", 128 + state.get("signal", 0)), output.strip())

    def run(self, script, user="root", input=b""):
        done = self.attempt(script, user, input)
        assert done.status == 0, f"{script}\n{done.output}"
        return done.output

    def write(self, path, text):
        self.run(
            f"mkdir -p $(dirname {path}); cat >{path}.new; chmod 644 {path}.new; mv {path}.new {path}",
            input=text.encode(),
        )

    def _call(self, command, arguments=None):
        id = time.monotonic_ns()  # the reply to a call that a test's timeout cut short may come first
        self._agent.sendall(json.dumps({"execute": command, "arguments": arguments or {}, "id": id}).encode() + b"\n")
        while (reply := json.loads(self._replies.readline())).get("id") != id:
            pass
        assert "return" in reply, reply
        return reply["return"]
