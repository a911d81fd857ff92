"""In place of NVIDIA's runtime: runc, with the stand-in driver added to a container that asks for the GPUs."""

import json
import os
import sys
from pathlib import Path

_MOUNTS = {"/usr/lib/libnvidia-ml.so.1": "/opt/driver/libnvidia-ml.so.1", "/driver": "/opt/driver"}


def _give_driver(path):
    """The file is a container's whole specification, or the process of an `exec`."""
    spec = json.loads(path.read_text())
    variables = spec.get("process", spec).get("env", [])
    if "NVIDIA_VISIBLE_DEVICES=all" in variables:
        variables.append("RIGVITALS_SCENARIO=/driver/scenario")
        if "mounts" in spec:
            spec["mounts"] += [
                {"destination": inside, "source": source, "type": "bind", "options": ["bind", "ro"]}
                for inside, source in _MOUNTS.items()
            ]
        path.write_text(json.dumps(spec))


if __name__ == "__main__":
    arguments = sys.argv[1:]
    for flag, file in (("--bundle", "config.json"), ("--process", "")):
        if flag in arguments:
            _give_driver(Path(arguments[arguments.index(flag) + 1], file))
    os.execvp("runc", ["runc", *arguments])
