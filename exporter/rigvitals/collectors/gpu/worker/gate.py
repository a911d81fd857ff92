"""The one way to NVML. A call gives a value, or None because it is unsupported or has failed."""

import struct
import threading
from collections.abc import Hashable, Iterable
from typing import Any

import pynvml

from rigvitals.collectors.gpu.protocol import RESET_REQUIRED

FieldId = tuple[int, int]  # id and scope

# NVML's return codes, by number: old bindings lack some of the names.
_UNSUPPORTED = {2, 3, 13, 25, 26}  # 2, a bad argument, is how old drivers refuse what is newer
_EMPTY = {0, 6}
_DRIVER_DOWN = {1, 9, 12, 18}
NO_PERMISSION, _TOO_SMALL, TIMEOUT, _LOST, _NEEDS_RESET = 4, 7, 10, 15, 16

_FIELD = struct.Struct("IIqqII8s")  # nvmlFieldValue_t; pynvml's attribute access is ten times slower
VALUE_FORMATS = "dILQqiH"  # by nvmlValueType_t
_VALUES = [struct.Struct(code) for code in VALUE_FORMATS]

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
                value = getattr(pynvml, name)(*arguments)
            except UnicodeDecodeError as error:  # the binding decodes names strictly
                return error.object
            except pynvml.NVMLError as error:
                code = error.value
            except Exception:  # the binding lacks the function, or the driver the version that it wants
                code = 13
            else:
                return True if value is None else value
            if code != _TOO_SMALL:  # else a list grew between the binding's two calls
                break
        self.judge(code, name, key)
        return None

    def fields(self, wanted: Iterable[FieldId]) -> dict[FieldId, float]:
        """One call for all of them. Each value has a return code of its own."""
        ids = [field for field in wanted if field not in self.unsupported]
        entries = self.call("nvmlDeviceGetFieldValues", self.handle, ids, key="fields") if ids else None
        if entries is None:
            if "fields" in self.unsupported:
                self.unsupported.update(ids)
            return {}
        values = {}
        for field, (_, _, _, _, kind, code, raw) in zip(ids, _FIELD.iter_unpack(entries), strict=True):
            if code:
                self.judge(3 if code in _EMPTY else code, f"field {field[0]}", field)
            elif kind < len(_VALUES):
                values[field] = _VALUES[kind].unpack_from(raw)[0]
        return values

    def checked(self, name: str, value: float, lowest: float, highest: float) -> bool:
        """Whether a value is possible. If not, it is noted as an error."""
        if lowest <= value <= highest:  # false for NaN too
            return True
        self.errors.append((name, "impossible", "an impossible value"))
        return False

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
