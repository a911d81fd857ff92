"""A real Prometheus with a past in which the shipped rules ran.

promtool's blocks cannot mark a series as ended, so each would linger for five minutes. Remote write can.
"""

import struct
from contextlib import closing
from http.client import HTTPConnection

from tests.deploy.stack import ShippedPrometheus
from tests.support.needs import program
from tests.support.programs import Server, free_port

_STALE = struct.pack("<Q", 0x7FF0000000000002)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, body):
    return bytes([number << 3 | 2]) + _varint(len(body)) + body


def _encoded(labels, points, interval_s):
    """One series in protobuf, marked stale wherever its next sample did not come."""
    names = [_field(1, _field(1, k.encode()) + _field(2, v.encode())) for k, v in sorted(labels.items()) if v]
    samples = {time_s + interval_s: _STALE for time_s, _ in points}
    samples |= {time_s: struct.pack("<d", float(value)) for time_s, value in points}
    values = [_field(2, b"\x09" + samples[t] + b"\x10" + _varint(round(t * 1000))) for t in sorted(samples)]
    return _field(1, b"".join(names + values))


class Replay(ShippedPrometheus):
    def __init__(self, folder):
        (folder / "prometheus.yaml").write_text("{}")
        port = free_port()
        command = [program("prometheus"), f"--config.file={folder}/prometheus.yaml"]
        command += [f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address=127.0.0.1:{port}"]
        # It takes samples that are up to half a block older than its newest.
        command += ["--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=1d"]
        Server.__init__(self, command, folder / "prometheus.log", port)

    def write(self, series, interval_s):
        """A series is a name, a dict of labels, and (Unix time, value) pairs."""
        message = b"".join(_encoded(labels | {"__name__": name}, at, interval_s) for name, labels, at in series if at)
        if not message:
            return
        body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message  # snappy: one literal
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("POST", "/api/v1/write", body)
            reply = connection.getresponse()
            assert reply.status == 204, reply.read()

    def record(self, rule, start, end, interval_s, down=(0, 0)):
        """Evaluate a rule at every interval, except while `down`. It sees the rules before it, but not its own past."""
        found = self.api("query_range", query=rule["expr"], start=start, end=end, step=interval_s)["result"]
        kept = [(one["metric"], [p for p in one["values"] if not down[0] <= p[0] < down[1]]) for one in found]
        self.write([(rule["record"], labels, points) for labels, points in kept], interval_s)
