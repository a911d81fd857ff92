"""Writes down each driver call for `doctor`: its time, and its raw answer under the stand-in driver's key for it."""

import ctypes
from collections.abc import Callable
from typing import Any

import pynvml

from rigvitals.gpu.driver import DriverCall
from rigvitals.gpu.nvidia.worker.gate import TOO_SMALL, Gate, as_text

_Answers = dict[str, object]
_ROUTINE = (0, 2, 3, 6, 13, 25, 26, TOO_SMALL)  # codes for which a missing key will do
_MEMORY = ("total", "used", "free", "reserved")
_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")

# By the call's name after `nvmlDeviceGet`. A key is filled with the call's arguments. Serials have no row on purpose.
# fmt: off
_PLAIN = {
    "Name": "name", "VbiosVersion": "vbios", "MinorNumber": "minor", "FanSpeed": "fan", "PerformanceState": "pstate",
    "PowerUsage": "power_mw", "EnforcedPowerLimit": "power_limit_mw", "TotalEnergyConsumption": "energy_mj",
    "CurrentClocksEventReasons": "reasons", "CurrentClocksThrottleReasons": "reasons", "SupportedEventTypes": "events",
    "CurrPcieLinkGeneration": "pcie_generation", "MaxPcieLinkGeneration": "pcie_generation_max",
    "CurrPcieLinkWidth": "pcie_width", "MaxPcieLinkWidth": "pcie_width_max", "PcieThroughput": "pcie_kb.{0}",
    "PcieReplayCounter": "replays", "ClockInfo": "clock.{0}", "MaxClockInfo": "clock_max.{0}",
    "Temperature": "temperature", "TemperatureV": "temperature", "MarginTemperature": "margin",
    "TemperatureThreshold": "threshold.{0}", "NvLinkState": "nvlink.{0}", "TotalEccErrors": "ecc.{1}.{0}",
    "RetiredPagesPendingStatus": "retirement_pending", "GpuInstanceId": "gpu_instance",
    "ComputeInstanceId": "compute_instance",
}
_COMPOUND: dict[str, Callable[..., _Answers]] = {  # of the answer and the arguments
    "PciInfo": lambda pci: {"bus_id": pci.busId},
    "MigMode": lambda modes: {"mig": modes[0]},
    "UtilizationRates": lambda rates: {"utilization": rates.gpu, "memory_busy": rates.memory},
    "EncoderUtilization": lambda use: {"encoder": use[0]},
    "DecoderUtilization": lambda use: {"decoder": use[0]},
    "CudaComputeCapability": lambda parts: {f"capability.{n}": part for n, part in enumerate(parts)},
    "MemoryInfo": lambda memory, *_: {f"memory_{part}": getattr(memory, part, None) for part in _MEMORY},
    "BAR1MemoryInfo": lambda bar1: {"bar1_total": bar1.bar1Total, "bar1_used": bar1.bar1Used},
    "RemappedRows": lambda rows: {f"remapped.{n}": count for n, count in enumerate(rows)},
    "RetiredPages": lambda pages, cause: {f"retired.{cause}": len(pages)},
    "GridLicensableFeatures": lambda grid: {"licensed": grid.gridLicensableFeatures[0].featureState},
    "Attributes": lambda size: {"slices": size.gpuInstanceSliceCount},
    "GpuFabricInfoV": lambda _, info: {"fabric_state": info._obj.state & 0xFF, "fabric_status": info._obj.status,
                                       "fabric_health": getattr(info._obj, "healthMask", None)},
    "PowerManagementLimitConstraints": lambda limits: {"power_max_mw": limits[1]},
    "Samples": lambda *_: {"buffers": 1},
    "nvmlGpmQueryDeviceSupport": lambda support: {"gpm": support.isSupportedDevice},
    "FieldValues": lambda _, count, entries: _fields(count, entries),
    "ComputeRunningProcesses": lambda _, count, array: _processes("compute", array[: count._obj.value]),
    "GraphicsRunningProcesses": lambda _, count, array: _processes("graphics", array[: count._obj.value]),
    "MPSComputeRunningProcesses": lambda _, count, array: _processes("mps", array[: count._obj.value]),
    "ProcessUtilization": lambda _, array, count, since: {
        f"busy.{n}": f"{sample.pid} {sample.smUtil}" for n, sample in enumerate(array[: count._obj.value])},
}
# fmt: on
_COMPOUND["GpuFabricInfo"] = _COMPOUND["GpuFabricInfoV"]


def _fields(count: int, entries: Any) -> _Answers:
    answers: _Answers = {}
    for field in (pynvml.c_nvmlFieldValue_t * count).from_address(ctypes.addressof(entries._obj)):
        value = getattr(field.value, _MEMBERS[field.valueType % len(_MEMBERS)])
        name = "energy_mj" if field.fieldId == 83 and not field.nvmlReturn else f"field.{field.fieldId}.{field.scopeId}"
        answers[name] = f"!{field.nvmlReturn}" if field.nvmlReturn else value
    return answers


def _processes(kind: str, listed: list[Any]) -> _Answers:
    return {f"{kind}.{n}": f"{p.pid} {p.usedGpuMemory} {p.gpuInstanceId}" for n, p in enumerate(listed)}


class CallLog:
    def __init__(self, send: Callable[[DriverCall], None]) -> None:
        self._send = send
        self._mig_handles: dict[int, tuple[Any, str]] = {}  # each with its prefix, by its id
        self._sampled: dict[int, str] = {}  # the prefix of the latest GPM sample, by slot

    def add(self, gate: Gate, name: str, arguments: tuple[Any, ...], answer: Any, code: int, seconds: float) -> None:
        answers = {} if code else self._answers(gate, name, arguments, answer)
        answers |= {} if code in _ROUTINE else {f"fault.{name}": code}
        known = {key: as_text(v) if isinstance(v, bytes) else v for key, v in answers.items() if v is not None}
        self._send(DriverCall(gate.slot, name, seconds, known))

    def _answers(self, gate: Gate, name: str, arguments: tuple[Any, ...], answer: Any) -> _Answers:
        short, (handle, *rest) = name.removeprefix("nvmlDeviceGet").partition("_")[0], arguments or (None,)
        prefix = self._mig_handles.get(id(handle), (None, ""))[1]
        if short == "MigDeviceHandleByIndex":
            self._mig_handles[id(answer)] = (answer, f"mig{rest[0]}.")
        elif name in ("nvmlGpmSampleGet", "nvmlGpmMigSampleGet"):
            self._sampled[gate.slot] = f"instance{rest[0]}." if len(rest) > 1 else ""
        elif name == "nvmlGpmMetricsGet":
            found = [metric for metric in answer.metrics[: answer.numMetrics] if not metric.nvmlReturn]
            return {f"{self._sampled[gate.slot]}gpm.{metric.metricId}": metric.value for metric in found}
        elif short == "UUID":
            return {f"{prefix}uuid": f"{'MIG' if prefix else 'GPU'}-captured-{gate.slot}-{prefix}".rstrip("-.")}
        elif name == "nvmlSystemGetDriverVersion":
            return {"driver": answer}
        elif short in _PLAIN:
            return {prefix + _PLAIN[short].format(*rest): answer}
        elif short in _COMPOUND:
            return {prefix + key: value for key, value in _COMPOUND[short](answer, *rest).items()}
        return {}
