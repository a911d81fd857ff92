"""Every dashboard. To add one, write a module with a `dashboard()` function and name it in `MODULES`."""

import json
from importlib import import_module

from grafana_foundation_sdk.cog.encoder import JSONEncoder

MODULES = (
    "fleet",
    "node",
    "gpu",
    "workloads",
    "autoscaling",
    "usage",
)


def files() -> dict[str, str]:
    """The JSON of each, by its path in the repository."""
    built = {name: import_module(f"grafana.{name}").dashboard().build() for name in MODULES}
    plain = {name: json.loads(JSONEncoder().encode(model)) for name, model in built.items()}
    return {
        f"grafana/dashboards/{name}.json": json.dumps(p, indent=1, sort_keys=True) + "\n" for name, p in plain.items()
    }
