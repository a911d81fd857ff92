"""Takes the terminal over, and puts it back on every way out, Ctrl-Z included."""

import os
import select
import shutil
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from rigvitals.ui.top.blocks import Display, Spans, painted_line
from rigvitals.ui.top.keys import Keyboard
from rigvitals.ui.top.navigation import Navigation
from rigvitals.ui.top.nodes import Node

_LOOK_EVERY_S = 0.2  # at what the nodes' threads have brought
_TAKE = "\033[?1049h\033[?25l\033[?7l"  # another screen, no cursor, no wrapping
_GIVE_BACK = "\033[0m\033[?7h\033[?25h\033[?1049l"


class _Terminal:
    def __init__(self) -> None:
        self.keys = [sys.stdin.fileno()] if sys.stdin.isatty() else []
        self._settings: dict[int, list[Any]] = {}
        self._is_taken = False
        self._drawn: dict[int, str] = {}

    def take(self) -> None:
        for descriptor in self.keys:
            termios.tcdrain(descriptor)  # stops a job in the background, before it reads the shell's settings as ours
            self._settings.setdefault(descriptor, termios.tcgetattr(descriptor))
        self._is_taken, self._drawn = True, {}
        for descriptor in self.keys:
            tty.setcbreak(descriptor, termios.TCSADRAIN)
        print(_TAKE, end="", flush=True)

    def give_back(self) -> None:
        was_taken, self._is_taken = self._is_taken, False
        if was_taken:
            with suppress(termios.error):  # the terminal has gone
                while self._settings:
                    descriptor, settings = self._settings.popitem()
                    termios.tcsetattr(descriptor, termios.TCSADRAIN, settings)
            print(_GIVE_BACK, end="", flush=True)

    def forget_screen(self) -> None:
        self._drawn = {}

    def draw(self, frame: Sequence[Spans]) -> None:
        """Write the rows that have changed. Each is erased first: after a full row, that would take its last column."""
        rows = dict(enumerate(map(painted_line, frame), 1))
        changes = [f"\033[{row};1H\033[K{text}" for row, text in rows.items() if text != self._drawn.get(row)]
        self._drawn = rows
        if changes:
            print("".join(changes), end="", flush=True)


def _display() -> Display:
    """COLUMNS and LINES may make the screen smaller than the terminal, but not larger: they miss a resize."""
    asked, real = shutil.get_terminal_size(), os.get_terminal_size(sys.stdout.fileno())
    columns, rows = (min(size, limit or size) for size, limit in zip(asked, real, strict=True))
    return Display(columns, rows, sys.stdout.encoding)


@contextmanager
def _signals(*numbers: int) -> Iterator[int]:
    """Yield a pipe that gets the number of each signal, so that it is dealt with between two frames."""
    with ExitStack() as stack:
        reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        stack.callback(os.close, reading)
        stack.callback(os.close, writing)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writing, warn_on_full_buffer=False))
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        yield reading


def _suspend() -> None:
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)


def follow(nodes: Sequence[Node]) -> None:
    """Show the nodes until `q` is pressed."""
    terminal, keyboard = _Terminal(), Keyboard(sys.stdin.encoding)
    navigation = Navigation([], _display())
    with _signals(signal.SIGWINCH, signal.SIGTSTP, signal.SIGCONT) as signals, ExitStack() as stack:
        stack.callback(terminal.give_back)
        terminal.take()
        while not navigation.has_quit:
            place = navigation.place
            for position, node in enumerate(nodes):
                node.open_workload(place.key if (place.kind, place.node) == ("workload", position) else None)
            navigation.snapshots, navigation.display = [node.whole_snapshot() for node in nodes], _display()
            terminal.draw(navigation.frame())
            wait_s = min(_LOOK_EVERY_S, keyboard.deadline_s - time.monotonic() if keyboard.deadline_s else 1)
            ready = select.select([signals, *terminal.keys], [], [], max(0, wait_s))[0]
            if signals in ready:
                _react(terminal, os.read(signals, 256))
                continue
            typed = os.read(ready[0], 4096) if ready else b""
            if ready and not typed:
                return
            for key in keyboard.keys(typed, time.monotonic()):
                if key == "ctrl-l":
                    terminal.forget_screen()
                navigation.press(key)


def _react(terminal: _Terminal, numbers: bytes) -> None:
    if signal.SIGTSTP in numbers:
        terminal.give_back()
        _suspend()
    if signal.SIGTSTP in numbers or signal.SIGCONT in numbers:
        terminal.take()
    terminal.forget_screen()
