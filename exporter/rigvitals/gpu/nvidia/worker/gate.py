"""The one way to NVML. A call gives a value, or None because it is unsupported or has failed."""

import ctypes
import math
import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

import pynvml

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.nvidia.protocol import SYSTEM
from rigvitals.gpu.nvidia.worker.turns import turns

FieldId = tuple[int, int]  # id and scope

# NVML's return codes, by number: old bindings lack some of the names.
_UNSUPPORTED = {2, 3, 13, 25, 26}  # 2, a bad argument, is how old drivers refuse what is newer
_EMPTY = {0, 6}
_BAD_ARGUMENT = 2
DRIVER_DOWN = {
    1: Failure(Cause.DRIVER_ERROR, detail="NVML_ERROR_UNINITIALIZED"),
    9: Failure(Cause.DRIVER_NOT_LOADED),
    12: Failure(Cause.NO_DRIVER),
    18: Failure(Cause.DRIVER_MISMATCH),
}
NOT_SUPPORTED, NO_PERMISSION, TOO_SMALL, _NO_FUNCTION, _LOST, _NEEDS_RESET = 3, 4, 7, 13, 15, 16

# nvmlFieldValue_t is ten 32-bit words: id, scope, four of timing, the value's type, a return code and the value.
_FIELD_WORDS, _TYPE_WORD, _CODE_WORD = 10, 6, 7
VALUE_FORMATS = [f"{code}{8 - struct.calcsize(code)}x" for code in "dILQqiH"]  # nvmlValue_t, by nvmlValueType_t

_LIST_ROOM, _MAX_LISTED = 64, 1 << 16

stopping = threading.Event()


class Stopping(Exception):
    """The worker is ending, and makes no further call."""


class DriverDown(Exception):
    """NVML as a whole is of no use until it is loaded afresh. The argument is the Failure."""


class GpuLost(Exception):
    """The driver says that this GPU has fallen off the bus."""


def describe(code: int) -> str:
    """Without `nvmlErrorString`, which is one more call into a driver that has just failed."""
    names = (n for n, v in vars(pynvml).items() if n.startswith("NVML_ERROR_") and v == code)
    return next(names, f"NVML error {code}")


def as_text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def member(structure: Any, name: str) -> Any:
    """Return a getter that goes past pynvml's attribute access, which is a call into Python."""
    return getattr(structure, name).__get__


def pointer(space: bytearray) -> object:
    return ctypes.byref(ctypes.c_char.from_buffer(space))


def field_request(fields: Sequence[FieldId]) -> bytes:
    return b"".join(struct.pack("II32x", *field) for field in fields)


@lru_cache(64)
def _field_values(type_words: bytes) -> tuple[struct.Struct, bool]:
    """Return how to unpack values of these types, and whether we know them all."""
    types = memoryview(type_words).cast("I")
    layout = "".join(f"32x{VALUE_FORMATS[kind % len(VALUE_FORMATS)]}" for kind in types)
    return struct.Struct(layout), max(types) < len(VALUE_FORMATS)


@cache
def _function(name: str, bare: bool) -> Callable[..., Any] | None:
    """A `bare` one lacks pynvml's wrapper, which spends microseconds on each element of an array, or a second call."""
    if bare:
        find, check = pynvml._nvmlGetFunctionPointer, pynvml._nvmlCheckReturn
        return lambda *arguments: check(code) if (code := find(name)(*arguments)) else None
    return getattr(pynvml, name, None)


class Gate:
    """Remembers, for one GPU, what is unsupported, and notes what has failed in this round."""

    log: Callable[["Gate", str, tuple[Any, ...], Any, int, float], None] | None = None  # of every call, if set

    def __init__(self, slot: int = SYSTEM) -> None:
        self.slot = slot
        self.handle: Any = None
        self.unsupported: set[Hashable] = set()
        self._has_worked: set[Hashable] = set()
        self.errors: list[Failure] = []
        self.needs_reset = False
        self.last_code = 0
        self.max_watts = math.inf  # a reading above this is the driver's mistake

    def ask(self, name: str, *arguments: Hashable) -> Any:
        """Call `nvmlDevice<name>` of this GPU."""
        return self.call(f"nvmlDevice{name}", self.handle, *arguments, key=(name, arguments))

    def call(self, name: str, *arguments: object, key: Hashable = None, bare: bool = False) -> Any:
        """A function that returns nothing gives True. Lack of support is remembered under `key`, if any."""
        if key in self.unsupported:
            return None
        value, code = self.attempt(name, arguments, bare)
        if code == TOO_SMALL and not bare:  # a list grew between the binding's two calls
            value, code = self.attempt(name, arguments, bare)
        if code is None:
            self._has_worked.add(key)
            return True if value is None else value
        self.judge(code, name, key)
        return None

    def attempt(self, name: str, arguments: tuple[object, ...], bare: bool = False) -> tuple[Any, int | None]:
        """Return the value, or NVML's code. Any other exception is a bug of ours, and is not caught."""
        if (function := _function(name, bare)) is None:
            return None, _NO_FUNCTION
        if stopping.is_set():
            raise Stopping
        value = code = None
        turns.begin_call(self.slot, name == "nvmlDeviceGetPcieThroughput")
        try:
            value = function(*arguments)
        except UnicodeDecodeError as error:  # the binding decodes names strictly
            value = error.object
        except pynvml.NVMLError as error:
            code = error.value
        except pynvml.NVMLLibraryMismatchError:
            code = _NO_FUNCTION
        finally:
            took_s = turns.end_call(self.slot)
        if Gate.log:
            Gate.log(self, name, arguments, value, code or 0, took_s)
        return value, code

    def fields(self, ids: Sequence[FieldId], request: bytes) -> list[float | None]:
        """One call for all of them, with their `field_request`. Each value has a return code of its own."""
        if not ids:
            return []
        entries = bytearray(request)
        arguments = self.handle, len(ids), pointer(entries)
        if not self.call("nvmlDeviceGetFieldValues", *arguments, key="fields", bare=True):
            if "fields" in self.unsupported:
                self.unsupported.update(ids)
            return [None] * len(ids)
        words = memoryview(entries).cast("I")
        types, codes = words[_TYPE_WORD::_FIELD_WORDS], words[_CODE_WORD::_FIELD_WORDS]
        layout, are_known = _field_values(types.tobytes())
        values: list[float | None] = list(layout.unpack(entries))
        if codes.tobytes().strip(b"\0") or not are_known:
            for place, (field, kind, code) in enumerate(zip(ids, types, codes, strict=True)):
                if code:
                    self.judge(3 if code in _EMPTY else code, f"field {field[0]}", field)
                if code or kind >= len(VALUE_FORMATS):
                    values[place] = None
        return values

    def listed(self, name: str, call: Callable[[Any, Any], tuple[object, ...]], kind: Any) -> list[Any] | None:
        """Fetch a list of `kind` in one call, where the binding makes two. `call` places the array and its count."""
        count = ctypes.c_uint()
        while name not in self.unsupported:
            count.value = room = max(_LIST_ROOM, 2 * count.value)
            array = (kind * room)()
            _, code = self.attempt(name, call(array, ctypes.byref(count)), bare=True)
            if code is None or code in _EMPTY:
                self._has_worked.add(name)
                return [] if code else list(array[: count.value])
            if code != TOO_SMALL or not room < count.value < _MAX_LISTED:
                self.judge(code, name, name)
                break
        return None

    def checked(self, name: str, value: float, lowest: float, highest: float) -> bool:
        """Whether a value is possible. If not, it is noted as an error."""
        if lowest <= value <= highest:  # false for NaN too
            return True
        self.refuse(name)
        return False

    def refuse(self, name: str) -> None:
        self.errors.append(Failure(Cause.READ_IMPOSSIBLE, name))

    def judge(self, code: int, name: str, key: Hashable) -> None:
        self.last_code = code
        if code in DRIVER_DOWN:
            raise DriverDown(DRIVER_DOWN[code])
        if code == _LOST:
            raise GpuLost
        if key is not None and key in self._has_worked and code in (_BAD_ARGUMENT, NO_PERMISSION):  # it may again
            self.errors.append(Failure(Cause.READ_FAILED, name, describe(code)))
            return
        if key is not None and (code in _UNSUPPORTED or code == NO_PERMISSION):
            self.unsupported.add(key)
        if code == _NEEDS_RESET:
            self.needs_reset = True
        if code not in _UNSUPPORTED and code not in _EMPTY:
            self.errors.append(Failure(Cause.READ_FAILED, name, describe(code)))
