"""The one way to NVML. A call gives a value, or None because it is unsupported or has failed."""

import ctypes
import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import pynvml

from rigvitals.gpu.nvidia.protocol import RESET_REQUIRED

FieldId = tuple[int, int]  # id and scope

# NVML's return codes, by number: old bindings lack some of the names.
_UNSUPPORTED = {2, 3, 13, 25, 26}  # 2, a bad argument, is how old drivers refuse what is newer
_EMPTY = {0, 6}
_DRIVER_DOWN = {1, 9, 12, 18}
NO_PERMISSION, TOO_SMALL, TIMEOUT, _LOST, _NEEDS_RESET = 4, 7, 10, 15, 16

# nvmlFieldValue_t is ten 32-bit words: id, scope, four of timing, the value's type, a return code and the value.
_FIELD_WORDS, _TYPE_WORD, _CODE_WORD = 10, 6, 7
VALUE_FORMATS = [f"{code}{8 - struct.calcsize(code)}x" for code in "dILQqiH"]  # nvmlValue_t, by nvmlValueType_t

stopping = threading.Event()


class Stopping(Exception):
    """The worker is ending, and makes no further call."""


class DriverDown(Exception):
    """NVML as a whole is of no use until it is loaded afresh."""


class GpuLost(Exception):
    pass


def describe(code: int) -> str:
    """Without `nvmlErrorString`, which is one more call into a driver that has just failed."""
    names = (n for n, v in vars(pynvml).items() if n.startswith("NVML_ERROR_") and v == code)
    return next(names, f"NVML error {code}")


def as_text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def pointer(space: bytearray) -> object:
    return ctypes.byref(ctypes.c_char.from_buffer(space))


def field_request(fields: Sequence[FieldId]) -> bytes:
    return b"".join(struct.pack("II32x", *field) for field in fields)


@lru_cache(64)
def _field_values(types: tuple[int, ...]) -> struct.Struct:
    return struct.Struct("".join(f"32x{VALUE_FORMATS[kind % len(VALUE_FORMATS)]}" for kind in types))


def _bare(name: str) -> Callable[..., None]:
    """The driver's function without pynvml's wrapper, which spends microseconds on each element of an array."""

    def function(*arguments: object) -> None:
        pynvml._nvmlCheckReturn(pynvml._nvmlGetFunctionPointer(name)(*arguments))

    return function


_BARE = {name: _bare(name) for name in ("nvmlDeviceGetFieldValues", "nvmlDeviceGetSamples")}


class Gate:
    """Remembers, for one GPU, what is unsupported, and notes what has failed in this round."""

    def __init__(self, handle: Any = None) -> None:
        self.handle = handle
        self.unsupported: set[Hashable] = set()
        self.errors: list[tuple[str, str, str]] = []
        self.trouble = ""
        self.last_code = 0

    def ask(self, name: str, *arguments: Hashable) -> Any:
        """`nvmlDevice<name>` of this GPU."""
        return self.call(f"nvmlDevice{name}", self.handle, *arguments, key=(name, arguments))

    def call(self, name: str, *arguments: object, key: Hashable = None) -> Any:
        """A function that returns nothing gives True. Lack of support is remembered under `key`, if any."""
        if key in self.unsupported:
            return None
        for _ in range(3):
            if stopping.is_set():
                raise Stopping
            try:
                value = (_BARE.get(name) or getattr(pynvml, name))(*arguments)
            except UnicodeDecodeError as error:  # the binding decodes names strictly
                return error.object
            except pynvml.NVMLError as error:
                code = error.value
            except Exception:  # the binding lacks the function, or the driver the version that it wants
                code = 13
            else:
                return True if value is None else value
            if code != TOO_SMALL:  # else a list grew between the binding's two calls
                break
        self.judge(code, name, key)
        return None

    def fields(self, ids: Sequence[FieldId], request: bytes) -> list[float | None]:
        """One call for all of them, with their `field_request`. Each value has a return code of its own."""
        entries = bytearray(request)
        if not ids or not self.call("nvmlDeviceGetFieldValues", self.handle, len(ids), pointer(entries), key="fields"):
            if "fields" in self.unsupported:
                self.unsupported.update(ids)
            return [None] * len(ids)
        words = memoryview(entries).cast("I")
        types, codes = tuple(words[_TYPE_WORD::_FIELD_WORDS]), tuple(words[_CODE_WORD::_FIELD_WORDS])
        values: list[float | None] = list(_field_values(types).unpack(entries))
        if any(codes) or max(types) >= len(VALUE_FORMATS):
            for place, (field, kind, code) in enumerate(zip(ids, types, codes, strict=True)):
                if code:
                    self.judge(3 if code in _EMPTY else code, f"field {field[0]}", field)
                if code or kind >= len(VALUE_FORMATS):
                    values[place] = None
        return values

    def checked(self, name: str, value: float, lowest: float, highest: float) -> bool:
        """Whether a value is possible. If not, it is noted as an error."""
        if lowest <= value <= highest:  # false for NaN too
            return True
        self.refuse(name)
        return False

    def refuse(self, name: str) -> None:
        self.errors.append((name, "impossible", "an impossible value"))

    def judge(self, code: int, name: str, key: Hashable) -> None:
        self.last_code = code
        if code in _DRIVER_DOWN:
            raise DriverDown(describe(code))
        if code == _LOST:
            raise GpuLost
        if key is not None and (code in _UNSUPPORTED or code == NO_PERMISSION):
            self.unsupported.add(key)
        if code == _NEEDS_RESET:
            self.trouble = RESET_REQUIRED
        if code not in _UNSUPPORTED and code not in _EMPTY:
            self.errors.append((name, "failed", describe(code)))
