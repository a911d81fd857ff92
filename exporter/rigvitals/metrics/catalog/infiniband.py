"""InfiniBand and RoCE ports, under node_exporter's names, by the file that holds each."""

from rigvitals.metrics.model import Counter, Gauge

_PORT = ("device", "port")
INFO = Gauge("node_infiniband_info", "The adapter, as labels.", ("board_id", "device", "firmware_version", "hca_type"))
STATES = {
    "state": (Gauge("node_infiniband_state_id", "1 down, 2 initialising, 3 armed, 4 active.", _PORT), 1),
    "phys_state": (Gauge("node_infiniband_physical_state_id", "2 polling, 3 disabled, 5 link up.", _PORT), 1),
    "rate": (Gauge("node_infiniband_rate_bytes_per_second", "The link's speed.", _PORT), 125_000_000),
}
_NAMES = {
    "counters/excessive_buffer_overrun_errors": "excessive_buffer_overrun_errors",
    "counters/link_downed": "link_downed",
    "counters/link_error_recovery": "link_error_recovery",
    "counters/local_link_integrity_errors": "local_link_integrity_errors",
    "counters/multicast_rcv_packets": "multicast_packets_received",
    "counters/multicast_xmit_packets": "multicast_packets_transmitted",
    "counters/port_rcv_constraint_errors": "port_constraint_errors_received",
    "counters/port_rcv_data": "port_data_received_bytes",
    "counters/port_rcv_discards": "port_discards_received",
    "counters/port_rcv_errors": "port_errors_received",
    "counters/port_rcv_packets": "port_packets_received",
    "counters/port_rcv_remote_physical_errors": "port_receive_remote_physical_errors",
    "counters/port_rcv_switch_relay_errors": "port_receive_switch_relay_errors",
    "counters/port_xmit_constraint_errors": "port_constraint_errors_transmitted",
    "counters/port_xmit_data": "port_data_transmitted_bytes",
    "counters/port_xmit_discards": "port_discards_transmitted",
    "counters/port_xmit_packets": "port_packets_transmitted",
    "counters/port_xmit_wait": "port_transmit_wait",
    "counters/symbol_error": "symbol_error",
    "counters/unicast_rcv_packets": "unicast_packets_received",
    "counters/unicast_xmit_packets": "unicast_packets_transmitted",
    "counters/VL15_dropped": "vl15_dropped",
    "counters_ext/port_multicast_rcv_packets": "legacy_multicast_packets_received",
    "counters_ext/port_multicast_xmit_packets": "legacy_multicast_packets_transmitted",
    "counters_ext/port_rcv_data_64": "legacy_data_received_bytes",
    "counters_ext/port_rcv_packets_64": "legacy_packets_received",
    "counters_ext/port_unicast_rcv_packets": "legacy_unicast_packets_received",
    "counters_ext/port_unicast_xmit_packets": "legacy_unicast_packets_transmitted",
    "counters_ext/port_xmit_data_64": "legacy_data_transmitted_bytes",
    "counters_ext/port_xmit_packets_64": "legacy_packets_transmitted",
}
COUNTERS = {  # data is counted in words of four bytes
    file: (
        Counter(f"node_infiniband_{name}_total", f"From the port's {file}.", _PORT),
        4 if "_data" in file else 1,
    )
    for file, name in _NAMES.items()
}
