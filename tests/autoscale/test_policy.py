import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.autoscale import review
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.policy_file import KEYS, read_policy
from rigvitals.errors import InputError
from tests.autoscale.support import SMALLEST, VLLM, make_policy, policy_file
from tests.support.needs import ROOT


def warnings_of(path):
    warnings = []
    read_policy(path, warnings.append)
    return warnings


def test_the_smallest_policy_is_accepted_without_a_word(tmp_path):
    assert warnings_of(policy_file(tmp_path)) == []
    assert make_policy(tmp_path) == Policy({"memory": 0.45}, 2, 0.9, 0.8, min_replicas=1, window_s=300)


def test_a_policy_from_windows_with_percentages_is_the_same(tmp_path):
    text = SMALLEST.replace("0.90", "90%").replace("0.45", "45 %").replace("\n", "\r\n")
    (tmp_path / "windows.yaml").write_text(text, "utf-16", newline="")
    assert read_policy(tmp_path / "windows.yaml", pytest.fail) == make_policy(tmp_path)


@pytest.mark.parametrize(
    ("changes", "baselines"),
    [
        ({}, {"memory": None}),
        ({"deployment": "web"}, {"memory": 0}),
        ({"signal": ["cpu", "memory"]}, {"memory": None, "cpu": 0}),
    ],
)
def test_with_none_given_a_nodes_memory_baseline_is_measured_and_others_are_zero(tmp_path, changes, baselines):
    assert make_policy(tmp_path, baseline=None, **changes).baselines == baselines


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scale_in_below": 0.9}, r":5: scale_in_below: .* must flap; use scale_in_below: 0.8$"),
        ({"baseline": 0.8}, r":5: .* never scale in; use scale_out_above: 0.97 and scale_in_below: 0.8[89]$"),
        ({"scale_in_below": 0.4}, r"never scale in; use scale_in_below: 0.8$"),
        ({"baseline": 0.95}, "use larger replicas"),
        ({"scale_out_above": 90}, r":4: scale_out_above: .* such as 0.9 or 90%"),
        ({"scale_out_above": "0,9"}, "such as 0.9"),
        ({"scale_out_above": ".nan"}, "such as 0.9"),
        ({"min_replicas": 3}, "use 3 or more"),
        ({"min_replicas": 0}, "no signal"),
        ({"max_replicas": None}, "max_replicas: is missing"),
        ({"signal": "memroy"}, "did you mean 'memory'"),
        ({"signal": []}, "name one or more"),
        ({"windows": "5m"}, ":8: unknown key 'windows'; did you mean 'window'"),
        ({"window": 300}, "a number and a unit"),
        ({"window": "5s"}, "use 15s or more"),
        ({"lookback": "1m"}, "use 5m or more"),
        ({"interval": "5m"}, "use 2m or less"),
        ({"signal": ["cpu", "memory"]}, "say which signal"),
        ({"baseline": {"cpu": 0.1}}, "cpu is not among the signals"),
        ({"baseline": "measured", "deployment": "web"}, "only a node's memory"),
        ({"name": '{{ query "up" }}'}, "no Kubernetes name"),
        ({"deployment": "a", "statefulset": "b"}, "keep either"),
        ({"deployment": "a" * 47}, "add 'pods'"),
        ({"deployment": "a" * 40, "namespace": "b" * 40}, "add a 'name'"),
        ({"pods": "a.*", "nodes": {"job": "a"}}, "either pods or nodes"),
        ({"namespace": "shop"}, "of which pods"),
        ({"cluster": ""}, "cluster: is empty"),
        ({"cluster": "EU 1"}, "cluster: .* add a 'name'"),
        ({"pods": "web-("}, "not a regular expression"),
        ({"pods": "web-(?!admin).*"}, "RE2"),
        ({"nodes": {'a="b"} or x{c': "d"}}, "not a Prometheus label"),
        ({"nodes": {"job": None}}, "give job a value"),
        ({"name": "a..b"}, "no Kubernetes name"),
        ({"name": "a-.b"}, "no Kubernetes name"),
        ({"deployment": "a", "namespace": "a.b"}, "cannot be a namespace"),
        ({"leaderworkerset": "a", "deployment": "b"}, "keep either 'deployment' or 'leaderworkerset'"),
        ({"leaderworkerset": "a", "nodes": {"job": "a"}}, "groups of pods"),
        ({"signal": "vllm"}, "capacity: is missing; .* 'capacity: 16'"),
        *((VLLM | {"capacity": wrong}, "capacity: .* above 0") for wrong in (0, -1, "16 requests", ".inf", "1,5")),
        ({"capacity": 16}, "only vllm, sglang, tgi and 'queries' have one"),
        (VLLM | {"capacity": {"vlm": 16}}, "did you mean 'vllm'"),
        (VLLM | {"signal": ["vllm", "cpu"], "capacity": {"vllm": 1, "cpu": 1}}, "cpu is a share"),
        (VLLM | {"queries": {"a": "a"}}, "say which signal has it"),
        ({"signal": "tritn", "queries": {"triton": "a"}}, ":1: signal: .* did you mean 'triton'"),
        ({"signal": "triton"}, "or give its PromQL under 'queries'"),
        ({"wake": True}, "reads no series"),
        ({"queries": "sum(a)"}, "expected 1 to 16 lines under it"),
        ({"queries": {f"q{n}": "a" for n in range(17)}}, "expected 1 to 16"),
        ({"queries": {"cpu": "a"}}, "it is built in"),
        ({"queries": {'a"b': "a"}}, "cannot name a signal"),
        ({"queries": {"a": "a", "b": "x) or (vector(1)"}}, r":10: b: a '\)' closes nothing"),
        ({"queries": {"a": 'sum(x{a=")"}'}}, r"a '\)' is missing"),
        ({"queries": {"a": "rate(x[$__rate_interval])"}}, "only Grafana knows"),
        ({"queries": {"a": "x{a=\u201cb\u201d}"}}, "two plain quotes"),
        ({"queries": {"a": "# later"}}, "no expression"),
        ({"queries": {"a": "x" * 10_001}}, "1 to 10,000 characters"),
        ({"wake": "held", "deployment": "a"}, "add 'min_replicas: 0'"),
        ({"wake": "held", "min_replicas": 0}, "only KEDA scales to zero"),
    ],
)
def test_a_bad_policy_is_refused_with_its_place_and_the_fix(tmp_path, changes, words):
    with pytest.raises(InputError, match=words) as refusal:
        make_policy(tmp_path, **changes)
    assert str(refusal.value).startswith(f"{tmp_path}/policy.yaml")


def test_an_empty_selector_does_not_select_everything(tmp_path):
    (tmp_path / "policy.yaml").write_text(SMALLEST + "nodes:\n")
    with pytest.raises(InputError, match=":8: nodes: has no value"):
        warnings_of(tmp_path / "policy.yaml")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scale_in_below": 0.89}, "will flap; use scale_in_below: 0.8"),
        ({"scale_in_below": 0.5}, "only at 11% of the demand"),
        ({"max_replicas": 1}, "nothing will scale"),
        (VLLM | {"queries": {"a": "a"}, "capacity": {"vllm": 16}}, "a has no 'capacity'"),
        (VLLM | {"signal": ["vllm", "tgi"], "capacity": {"vllm": 1, "tgi": 1}}, "a policy for each server"),
        (VLLM | {"min_replicas": 0, "wake": "sum(held) or vector(0)"}, "may never wake"),
        (VLLM | {"min_replicas": 0, "wake": "sum(vllm:num_requests_waiting)"}, "with no pods there is no vllm:"),
        ({"lookback": "10m", "scale_in_cooldown": "0s"}, "use 1h5m, or scale_in_cooldown: 30m"),
    ],
)
def test_a_doubtful_policy_is_warned_of(tmp_path, changes, words):
    (warning,) = warnings_of(policy_file(tmp_path, **changes))
    assert words in warning


@given(st.integers(0, 90), st.integers(0, 99), st.integers(0, 99))
def test_the_numbers_that_are_advised_do_work(baseline, low, high):
    numbers = {"scale_in_below": low / 100, "scale_out_above": high / 100}
    try:
        flaws = review.doubts(Policy({"cpu": baseline / 100}, 5, **numbers))
    except review.Flaw as flaw:
        flaws = [flaw]
    for flaw in flaws:
        advised = {key: float(value) for key, value in re.findall(r"(scale_\w+): ([\d.]+)", flaw.words)}
        assert advised
        assert review.doubts(Policy({"cpu": baseline / 100}, 5, **numbers | advised)) == []


def test_the_manual_has_every_key_and_the_smallest_policy():
    manual = (ROOT / "docs/autoscaling.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in manual] == []
    assert yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]) == yaml.safe_load(SMALLEST)
