"""Host and NVIDIA GPU vital signs.

The names in `__all__` are the public API. Every submodule is private and may change.
"""

__version__ = "0.1.0"
__all__ = ["PrometheusCollector", "__version__"]

TYPE_CHECKING = False  # importing `typing` for this would slow the start of every command
if TYPE_CHECKING:
    from rigvitals.daemon.embedded import PrometheusCollector


def __getattr__(name: str) -> object:
    if name == "PrometheusCollector":
        from rigvitals.daemon.embedded import PrometheusCollector

        return PrometheusCollector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
