"""What `rigvitals autoscale render` makes of each example's policy."""

from pathlib import Path

from rigvitals.autoscale.manifests import render
from rigvitals.autoscale.policy_file import read_policy

_FORMATS = {
    "scale-set": ("rules",),
    "service": ("prometheus-rule", "hpa", "adapter", "keda"),
    "inference": ("prometheus-rule", "keda"),
    "vllm": ("prometheus-rule", "keda"),
}


def files() -> dict[str, str]:
    """The text of each, by its path in the repository."""
    texts = {}
    for example, formats in _FORMATS.items():
        policy = read_policy(Path(__file__).parent / example / "policy.yaml", _refuse)
        texts |= {f"deploy/autoscaling/{example}/{form}.yaml": render(policy, form) for form in formats}
    return texts


def _refuse(warning: str) -> None:
    raise ValueError(f"an example must raise no warning: {warning}")
