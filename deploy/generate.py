"""Rewrites the dashboards, and all that is rendered from the Helm chart: `make generate`."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from deploy.settings import settings_file

ROOT = Path(__file__).resolve().parents[1]
CHART = ROOT / "deploy/helm/rigvitals"
OPERATOR = ("--set", "monitor.enabled=true,rules.enabled=true")
OLDEST = "--kube-version=1.25.0"  # the plain manifests suit every version that the chart does

_HEADER = "# Made from the Helm chart by `make generate`. Do not edit.\n"
_MANIFESTS = {  # file under deploy/kubernetes, and its templates
    "exporter/exporter.yaml": ("configmap", "daemonset", "service"),
    "monitoring/monitor.yaml": ("monitor",),
    "monitoring/rules.yaml": ("rules",),
    "monitoring/dashboards.yaml": ("dashboards",),
}


def render(helm: str, *arguments: str) -> str:
    """The chart as release `rigvitals` in the namespace of that name. Raises ValueError with Helm's complaint."""
    command = [helm, "template", "rigvitals", str(CHART), "--namespace=rigvitals", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stdout


def rule_file(helm: str, *arguments: str) -> str:
    manifest = render(helm, *OPERATOR, "--show-only=templates/rules.yaml", *arguments)
    return textwrap.dedent(manifest.partition("\nspec:\n")[2]).rstrip() + "\n"


def chart_files(helm: str) -> dict[str, str]:
    """The text of each, by its path in the repository."""
    files = {"deploy/prometheus/rules.yaml": _HEADER + rule_file(helm)}
    for name, templates in _MANIFESTS.items():
        text = render(helm, *OPERATOR, OLDEST, *(f"--show-only=templates/{template}.yaml" for template in templates))
        files[f"deploy/kubernetes/{name}"] = _HEADER + re.sub(r"(?m)^(# Source: .*)?\n", "", text)
    return files


def settings_files() -> dict[str, str]:
    header = "# Made from the daemon's settings by `make generate`. Do not edit.\n"
    return {"deploy/helm/rigvitals/settings.yaml": header + settings_file()}


def _write(files: dict[str, str]) -> None:
    for name, text in files.items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_text(text, encoding="utf-8")


def main() -> None:
    from deploy.autoscaling import generate as examples
    from grafana import catalog  # its SDK needs Python 3.11

    helm = shutil.which("helm", path=os.pathsep.join([str(ROOT / ".tools/usr/bin"), os.environ["PATH"]]))
    if not helm:
        sys.exit("needs helm: install it, or run `make tools`")
    _write(catalog.files() | examples.files() | settings_files())  # first, since the chart holds them
    _write(chart_files(helm))


if __name__ == "__main__":
    main()
