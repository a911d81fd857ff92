"""The verdict on the node in words, for its routes, `rigvitals health`, the live page and `top`."""

from collections.abc import Iterator
from typing import Any

from rigvitals.errors import printable
from rigvitals.system.problems import NodeHealth, Problem
from rigvitals.ui.failures import describe, fix_for

_COMPONENTS = {"gpu": "GPU", "infiniband": "InfiniBand", "roce": "RoCE", "ethernet": "Ethernet", "pcie": "PCIe"}
_COMPONENTS |= {"nvswitch": "NVSwitch", "cpu": "CPU", "network": "Network card"}
_SPELLINGS = {"xid": "XID", "sxid": "SXid", "ecc": "ECC", "pcie": "PCIe", "nvme": "NVMe", "roce": "RoCE"}
_SPELLINGS |= {"nvlink": "NVLink"}


def reason_in_words(reason: str) -> str:
    return " ".join(_SPELLINGS.get(word, word) for word in reason.split("_"))


def problem_in_words(problem: Problem) -> str:
    component = _COMPONENTS.get(problem.component) or problem.component.replace("_", " ").capitalize()
    place = problem.device if problem.device.startswith(f"{component} ") else f"{component} {problem.device}"
    return f"{place.strip()}: {reason_in_words(problem.reason)}"


def health_view(health: NodeHealth) -> dict[str, Any]:
    problems = [problem._asdict() | {"text": problem_in_words(problem)} for problem in health.problems]
    return {
        "healthy": health.healthy,
        "summary": _summary(health),
        "problems": problems,
        "unchecked": [{"check": check, "why": describe(why), "fix": fix_for(why)} for check, why in health.unchecked],
        "waiting_for": list(health.waiting_for),
    }


def _summary(health: NodeHealth) -> str:
    if health.healthy is None:
        return f"unknown: waiting for {', '.join(health.waiting_for)}"
    verdict = "healthy" if health.healthy else "unhealthy"
    if not (worst := next((problem for problem in health.problems if problem.action != "none"), None)):
        return verdict
    return f"{verdict}: {problem_in_words(worst)} ({worst.action})"


def health_lines(view: dict[str, Any]) -> Iterator[str]:
    """The first line has the verdict, and the worst problem with its action."""
    lines = [view["summary"], *(f"{p['action']:8} {p['text']} [{p['reason']}]" for p in view["problems"])]
    for check in view["unchecked"]:
        lines.append(f"not checked: {check['check']}: {check['why']}" + (f"; {check['fix']}" if check["fix"] else ""))
    yield from map(printable, lines)
