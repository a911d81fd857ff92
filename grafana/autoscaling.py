"""What does a scaling policy want, and why? Only the series that `rigvitals autoscale render` records."""

from grafana.levels import words
from grafana.page import page, variable
from grafana.panels import graph, stat, timeline
from rigvitals.autoscale.promql import PREFIX
from rigvitals.autoscale.rules import HOLDS

# A policy has a cluster only from an external label. One with none shows whichever cluster is chosen.
CLUSTER = 'cluster=~"$cluster|"'


def _of(name):
    return f'{PREFIX}{name}{{{CLUSTER}, policy=~"$policy"}}'


def dashboard():
    sections = {"Now": [_answer()], "Load": [_load()], "Decisions": _decisions()}
    policies = variable("policy", f"{PREFIX}observed_replicas", CLUSTER)
    return page("autoscaling", "Autoscaling", "What a policy wants, and why it holds.", [policies], sections).time(
        "now-12h", "now"
    )


def _answer():
    return [
        stat("Desired", "The replicas that the policy wants.", f"sum by (cluster) ({_of('desired_replicas')})", "none"),
        stat(
            "Actual", "The replicas that report every signal.", f"sum by (cluster) ({_of('observed_replicas')})", "none"
        ),
        stat(
            "Load",
            "Of the average replica, on the fullest signal.",
            f"max by (cluster) ({_of('load_ratio')})",
            "percentunit",
        ),
        stat(
            "After a scale-in",
            "The load that the recent peak would put on one replica fewer.",
            f"max by (cluster) ({_of('projected_load_ratio')}) "
            f"or -group by (cluster) ({_of('previous_replicas')} <= 1)",
            "percentunit",
            mappings=words({-1: ("one replica", "text")}),
        ),
        stat(
            "Baseline",
            "The share of a replica that is used with no load.",
            f"max by (cluster) ({_of('baseline_ratio')})",
            "percentunit",
        ),
        stat(
            "Changes",
            "Scale-outs and scale-ins over the time range.",
            f"sum by (cluster) (changes({_of('desired_replicas')}[$__range]))",
            "none",
        ),
    ]


def _load():
    baseline = f"{_of('baseline_ratio')} * {_of('reporting_replicas')}"
    amounts = {
        "demand": _of("demand"),
        "baseline": baseline,
        "demand + baseline": f"{_of('demand')} + {baseline}",
        "capacity": _of("reporting_replicas"),
    }
    shares = {"now": _of("load_ratio"), "peak, on one fewer": _of("projected_load_ratio")}
    lines = {"scales out above": _of("scale_out_above_ratio"), "scales in below": _of("scale_in_below_ratio")}
    return [
        graph(
            "Demand, baseline and capacity",
            "In replicas' worth. Demand moves between replicas; each replica brings its own baseline.",
            _named("{{policy}} {{signal}}", amounts),
            "short",
        ),
        graph(
            "Load, now and after a scale-in",
            "A scale-in is due once the peak on one replica fewer is under the lower line, for every signal.",
            _named("{{policy}} {{signal}}", shares) | _named("{{policy}}", lines),
            "percentunit",
        ),
    ]


def _decisions():
    counts = {"desired": _of("desired_replicas"), "actual": _of("observed_replicas")}
    return [
        [
            graph(
                "Desired against actual",
                "A gap longer than the start-up time means that nothing acts on the policy, or that data is missing.",
                _named("{{policy}}", counts),
                "none",
            )
        ],
        [
            timeline(
                "Why it does not scale in",
                " ".join(f"`{reason}`: {meaning}." for reason, meaning in HOLDS.items()),
                {"{{policy}}: {{reason}}": _of("hold")},
                {0: (" ", "transparent"), 1: ("holds", "orange")},
            )
        ],
    ]


def _named(prefix, lines):
    return {f"{prefix}: {name}": query for name, query in lines.items()}
