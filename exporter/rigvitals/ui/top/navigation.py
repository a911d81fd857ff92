"""What each key does, and the frame that results: a page, and under it the footer that names the keys."""

from collections.abc import Callable, Sequence

from rigvitals.ui.top.blocks import Display, Place, Spans
from rigvitals.ui.top.nodes import Snapshot
from rigvitals.ui.top.pages import page
from rigvitals.ui.top.selection import Choice
from rigvitals.ui.top.viewport import Viewport

_MOVES: dict[str, tuple[Callable[[Viewport, int], None], int]] = {
    **dict.fromkeys(("down", "j"), (Viewport.step, 1)),
    **dict.fromkeys(("up", "k"), (Viewport.step, -1)),
    **dict.fromkeys(("page-down", " "), (Viewport.turn, 1)),
    "page-up": (Viewport.turn, -1),
    **dict.fromkeys(("end", "G"), (Viewport.go_to_end, 1)),
    **dict.fromkeys(("home", "g"), (Viewport.go_to_end, -1)),
    "tab": (Viewport.go_to_section, 1),
    "shift-tab": (Viewport.go_to_section, -1),
}
_HINTS = {
    "overview": ("q quit", "{arrows} Tab move", "Enter open", "s sort", "r reverse", "/ filter", "e events", "? keys"),
    "events": ("q quit", "Esc back", "{arrows} move", "Enter open", "/ filter", "? keys"),
    "help": ("q quit", "Esc back"),
}
_HINTS_OF_ONE = ("q quit", "Esc back", "{arrows} Tab move", "Enter open", "s sort", "r reverse", "? keys")
_HINTS_OF_TYPING = ("Enter keep", "Esc clear", "Ctrl-C quit")
_FEWEST_HINTS = ("q quit", "? keys")
_FILTERED = ("overview", "events")
_MAX_FILTER = 100  # characters, for what is pasted by mistake


class Navigation:
    def __init__(self, snapshots: Sequence[Snapshot], display: Display) -> None:
        self.snapshots, self.display = snapshots, display
        self.has_quit = False
        self._choice = Choice()
        self._is_typing = False
        self._trail = [(Place("overview"), Viewport())]
        self._laid_out: object = None

    @property
    def place(self) -> Place:
        return self._trail[-1][0]

    def press(self, key: str) -> None:
        if self._is_typing:
            self._type(key)
        elif key in _MOVES:
            move, way = _MOVES[key]
            move(self._viewport(), way)
        elif key in ("enter", "right"):
            self._open(self._viewport().opens)
        elif key in ("escape", "left", "backspace") and len(self._trail) > 1:
            self._trail.pop()
        elif key == "escape":
            self._choose(self._choice._replace(filter=""))
        elif key in ("s", "S"):
            self._choose(self._choice.next_order(1 if key == "s" else -1))
        elif key == "r":
            self._choose(self._choice._replace(is_reversed=not self._choice.is_reversed))
        elif key == "/":
            self._is_typing = self.place.kind in _FILTERED
        elif key in ("e", "?"):
            self._open(Place("events" if key == "e" else "help"))
        elif key == "q":
            self.has_quit = True

    def frame(self) -> list[Spans]:
        """Return a line for each row of the terminal."""
        viewport, footer, rows = self._viewport(), self._footer(), self.display.rows or 1
        lines = viewport.lines()
        if self._scrolls(viewport, len(footer)):
            footer.insert(0, self._position(viewport))
        return [*lines, *[()] * (rows - len(lines) - len(footer)), *footer][:rows]

    def _viewport(self) -> Viewport:
        """Return the open page's, which is laid out again only if something that it shows has changed."""
        place, viewport = self._trail[-1]
        if (inputs := (viewport, self.snapshots, self.display, self._choice)) != self._laid_out:
            viewport.show(page(place, self.snapshots, self.display, self._choice))
        self._laid_out, footer_rows = inputs, len(self._footer())
        viewport.resize((self.display.rows or 1) - footer_rows - self._scrolls(viewport, footer_rows))
        return viewport

    def _scrolls(self, viewport: Viewport, footer_rows: int) -> bool:
        return 1 < (self.display.rows or 1) - footer_rows < viewport.length

    def _open(self, place: Place | None) -> None:
        places = [opened for opened, _ in self._trail]
        if place in places:  # from a GPU to its workload and to that GPU again is the way back
            del self._trail[places.index(place) + 1 :]
        elif place:
            self._trail.append((place, Viewport()))
            self._viewport().select_in_sight()

    def _choose(self, choice: Choice) -> None:
        """The screen shows how the new order begins, and does not follow the selected row away."""
        if choice != self._choice:
            self._choice = choice
            self._trail[-1][1].rewind()

    def _type(self, key: str) -> None:
        text = self._choice.filter
        edits = {"backspace": text[:-1], "ctrl-u": "", "escape": ""}
        self._choose(
            self._choice._replace(filter=(text + key if len(key) == 1 else edits.get(key, text))[:_MAX_FILTER])
        )
        self._is_typing = key not in ("enter", "escape", "up", "down", "tab")
        if key in ("up", "down", "tab"):
            self.press(key)

    def _footer(self) -> list[Spans]:
        display, choice, kind = self.display, self._choice, self.place.kind
        state = []
        if choice._replace(filter="") != Choice() and kind not in ("events", "help"):
            state.append(f"sorted by {choice.order}, {'descending' if choice.is_descending else 'ascending'}")
        if self._is_typing:
            state.append(f"filter: {choice.filter}_")
        elif choice.filter and kind in _FILTERED:
            state += [f"filter: {choice.filter}", *(["Esc clears it"] if kind == "overview" else [])]
        arrows = "↑↓" if display.can_show("↑↓") else "j k"
        hints = _HINTS_OF_TYPING if self._is_typing else _HINTS.get(kind, _HINTS_OF_ONE)
        lines = [*display.side_by_side("bold", state).lines]
        keys = display.side_by_side("dim", [hint.format(arrows=arrows) for hint in hints], gap="  ").lines
        if len(lines) + len(keys) > (display.rows or 1) // 3:
            return lines[-1:] if self._is_typing else [display.side_by_side("dim", _FEWEST_HINTS).lines[0]]
        return [*lines, *keys]

    def _position(self, viewport: Viewport) -> Spans:
        """Say what is off the screen, at the greatest length that fits on one line."""
        count, sections = viewport.below()
        above = f"{viewport.top} above" if viewport.top else ""
        brief = ", ".join(filter(None, [above, f"{count} below" if count else ""]))
        plain = f"-- more lines: {brief}"
        choices = [f"{plain} ({', '.join(sections)})" if sections else plain, plain, brief, ""]
        return [("bold", next(text for text in choices if len(text) <= self.display.columns))]
