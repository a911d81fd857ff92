import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.driver import hopper, mig_device, now_us
from tests.support.needs import program
from tests.support.programs import Prometheus
from tests.support.scrapes import eventually, write_tree

# What dcgm-exporter's stock dashboard asks for.
DCGM_DASHBOARD = "DEV_GPU_TEMP DEV_POWER_USAGE DEV_SM_CLOCK DEV_GPU_UTIL DEV_FB_USED PROF_PIPE_TENSOR_ACTIVE"


@contextmanager
def text_only(daemon):
    """This Prometheus always prefers OpenMetrics, so a proxy asks for the text format in its place."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = daemon.request(self.path, {"Accept": "text/plain;version=0.0.4"})
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_prometheus_scrapes_both_formats(serve, driver, tmp_path):
    driver.install(hopper(0), hopper(1, name='odd "name" \\ 100%'))
    write_tree(tmp_path, {"text/a.prom": '# TYPE wait summary\nwait{quantile="0.5"} 1\nwait_sum 2\nwait_count 3\n'})
    daemon = serve("--interval", "250ms", "--compat", "dcgm", "--textfile-dir", tmp_path / "text")
    with text_only(daemon) as port, Prometheus(tmp_path, {"openmetrics": daemon.port, "text": port}) as prometheus:
        eventually(lambda: len(prometheus.query("count_over_time(up[1m]) > 3")) == 2, 60, 0.5)
        burst = {"burst_at_us": now_us() + 10**5, "burst_us": 300_000, "burst_power_mw": 650_000}
        driver.set(burst, gpu=1)
        eventually(lambda: len(prometheus.query("count_over_time(up[1m]) > 22")) == 2, 60, 0.5)

        def values(expression):
            return [value for _, value in prometheus.query(expression)]

        assert values("min_over_time(up[1m])") == [1, 1]
        assert values('rate(gpu_energy_joules_total{gpu="0"}[20s])') == pytest.approx([300, 300], rel=0.02)
        assert values('rate(DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0"}[20s])') == pytest.approx([3e5, 3e5], rel=0.02)
        assert values('gpu_power_peak_watts{gpu="1"}') == [650, 650]
        assert values("""gpu_info{name='odd "name" \\\\ 100%'}""") == [1, 1]
        assert values("wait_count") == [3, 3]
        for name in DCGM_DASHBOARD.split():
            assert len(values(f'DCGM_FI_{name}{{instance=~".+", gpu=~"0|1"}}')) == 4, name
        names = [
            {labels["__name__"] for labels, _ in prometheus.query(f'{{job="{job}"}}')}
            for job in ("openmetrics", "text")
        ]
        assert names[0] == names[1]


def test_promtool_objects_only_to_names_kept_for_compatibility(serve, driver):
    driver.install(hopper(0, fan=40, utilization=200), hopper(1, mig=1, **mig_device(0, 1, "7g.80gb", 81000, 1)))
    real, demo = serve("--interval", "250ms"), serve("--demo", "--interval", "250ms")
    for daemon in (real, demo):
        text = daemon.until(lambda s: s.select("gpu_sm_active_ratio")).text
        result = subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True)
        assert result.returncode in (0, 3), result.stderr
        node_exporters = r"node_((memory|netstat)_\w+|entropy_\w+_bits) "
        assert [line for line in result.stderr.splitlines() if not re.match(node_exporters, line)] == []
