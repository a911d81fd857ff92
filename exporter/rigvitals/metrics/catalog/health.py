"""The declarations of the verdict on the whole node."""

from rigvitals.metrics.model import Gauge

HEALTHY = Gauge(
    "rigvitals_node_healthy",
    "0 while any problem's action is more than `none` or `watch`; else absent while a check has no answer.",
)
PROBLEM = Gauge(
    "rigvitals_node_problem",
    "1 while a problem lasts, the GPUs' included.",
    ("component", "device", "reason", "action"),
)


class Ipmi:
    SENSORS = Gauge("rigvitals_ipmi_sensors", "Sensors of fans and power supplies that the BMC lists.", ("component",))
