"""Host and NVIDIA GPU vital signs.

The names in `__all__` are the public API, with those that `rigvitals.training` lists. Every other submodule is private.
"""

__version__ = "0.1.0"
__all__ = ["PrometheusCollector", "Recorder", "StepMeter", "__version__", "read_recording", "snapshot"]

TYPE_CHECKING = False  # importing `typing` for this would slow the start of every command
if TYPE_CHECKING:
    from rigvitals.daemon.embedded import PrometheusCollector
    from rigvitals.recording.reader import read_recording
    from rigvitals.recording.recorder import Recorder
    from rigvitals.training.meter import StepMeter
    from rigvitals.training.probe import snapshot

_HOMES = {
    "PrometheusCollector": "daemon.embedded",
    "Recorder": "recording.recorder",
    "StepMeter": "training.meter",
    "read_recording": "recording.reader",
    "snapshot": "training.probe",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
