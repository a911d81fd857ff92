"""The daemon and the real programs around it: on loopback only, and stopped by process id."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import psutil
import yaml

from tests.support.needs import program
from tests.support.scrapes import Scrape, eventually

RIGVITALS = [sys.executable, "-m", "rigvitals"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def rigvitals(*arguments, **options):
    return subprocess.run([*RIGVITALS, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options)


class Server:
    def __init__(self, command, log_path, port=None, environment=None, cwd=None):
        self.port = port
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=os.environ | (environment or {}), cwd=cwd
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            print(self.log[-4000:])  # pytest shows it for a failed test

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def request(self, path, headers=None, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def wait_for(self, path):
        def answers():
            assert self.process.poll() is None, self.log
            with suppress(OSError):
                return self.request(path).status == 200

        eventually(answers)
        return self

    def scrape(self, query=""):
        response = self.request(f"/metrics{query}")
        assert response.status == 200
        return Scrape(response.body.decode())

    def until(self, check, query="", timeout_s=30):
        """The first scrape of which `check` holds."""
        return eventually(lambda: check(scrape := self.scrape(query)) and scrape, timeout_s)

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)


class Daemon(Server):
    def __init__(self, log_path, *arguments, environment=None, command=RIGVITALS, cwd=None):
        super().__init__([*command, "serve", "--listen", "127.0.0.1:0", *arguments], log_path, None, environment, cwd)

    @classmethod
    def writing_to(cls, file, *arguments):
        """With its log in an open file that the test cannot read back. The test ends the process."""
        daemon = cls.__new__(cls)
        daemon.port, daemon._log_path = free_port(), Path(os.devnull)
        command = [*RIGVITALS, "serve", "--listen", f"127.0.0.1:{daemon.port}", *arguments]
        daemon.process = subprocess.Popen(command, stdout=file, stderr=file)
        return daemon

    def __enter__(self):
        try:
            found = eventually(lambda: re.search(r"127\.0\.0\.1:(\d+)/", self.log) or self.process.poll() is not None)
            assert found is not True, self.log
            self.port = int(found[1])
            return self.wait_for("/readyz")
        except BaseException:
            self.__exit__()
            raise

    def api(self, path):
        return json.loads(self.request(f"/api/v1/{path}").body)

    @contextmanager
    def scraped_throughout(self):
        """Fails unless, all the while, every scrape succeeds with host metrics, which are absent unless fresh."""
        done, faults, times = threading.Event(), [], set()

        def scrape():
            try:
                while not done.wait(0.05):
                    response = self.request("/metrics")
                    assert response.status == 200
                    assert b"\nnode_cpu_seconds_total{" in response.body
                    times.add(re.search(rb"\nnode_time_seconds (\S+)", response.body)[1])
                    assert self.request("/healthz").status == self.request("/readyz").status == 200
            except Exception as error:
                faults.append(error)

        thread = threading.Thread(target=scrape)
        thread.start()
        try:
            yield self
            eventually(lambda: faults or len(times) > 1)
        finally:
            done.set()
            thread.join()
        assert not faults


class Prometheus(Server):
    def __init__(self, folder, jobs, scrape_interval="1s", **config):
        """`jobs` gives each job's loopback port."""
        port = free_port()
        config["global"] = {"scrape_interval": scrape_interval, "evaluation_interval": scrape_interval}
        config["scrape_configs"] = config.get("scrape_configs", []) + [
            {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]} for job, target in jobs.items()
        ]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [program("prometheus"), f"--config.file={folder}/prometheus.yml"]
        command += [f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address=127.0.0.1:{port}"]
        super().__init__(command, folder / "prometheus.log", port)

    def query(self, expression):
        """(labels, value) of each series."""
        self.wait_for("/-/ready")
        reply = json.loads(self.request(f"/api/v1/query?{urlencode({'query': expression})}").body)
        assert reply["status"] == "success", reply
        return [(series["metric"], float(series["value"][1])) for series in reply["data"]["result"]]


def node_exporter(log_path, *arguments):
    port = free_port()
    command = [program("prometheus-node-exporter"), f"--web.listen-address=127.0.0.1:{port}", *arguments]
    return Server(command, log_path, port)
