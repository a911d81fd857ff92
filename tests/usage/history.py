"""A real Prometheus that holds a made-up past."""

import json
import subprocess
from contextlib import contextmanager

from tests.support.needs import program
from tests.support.programs import Server, free_port


def backfill(folder, series):
    """Write blocks into `folder`/tsdb. A series is a name, a dict of labels, and (Unix time, value) pairs."""
    with (folder / "past.txt").open("w", encoding="utf-8") as file:
        for name, labels, points in series:
            pairs = (f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in labels.items() if value)
            head = f"{name}{{{','.join(pairs)}}}"
            file.write("".join([f"{head} {value} {time_s}\n" for time_s, value in points]))
        file.write("# EOF\n")
    # promtool reads the whole file once for each block, so the blocks are long.
    command = [program("promtool"), "tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics"]
    subprocess.run([*command, "past.txt", "tsdb"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    (folder / "past.txt").unlink()


@contextmanager
def serving(folder, *flags):
    """Start Prometheus on `folder`/tsdb, and yield its URL."""
    port = free_port()
    (folder / "prometheus.yml").write_text("{}")
    command = [program("prometheus"), f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]
    command += [f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.retention.time=100y", *flags]
    with Server(command, folder / "prometheus.log", port) as server:
        server.wait_for("/-/ready")
        yield f"http://127.0.0.1:{port}"


@contextmanager
def prometheus_with(folder, series, *flags):
    """Yield the URL of a Prometheus that holds these series. `flags` are its own, as `--query.max-samples=1000`."""
    backfill(folder, series)
    with serving(folder, *flags) as url:
        yield url
