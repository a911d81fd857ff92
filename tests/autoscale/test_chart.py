"""The chart's example must be what `rigvitals autoscale render` makes of the same policy."""

import pytest
import yaml

from rigvitals.autoscale.manifests import render
from rigvitals.autoscale.policy_file import read_policy
from tests.deploy.chart import rendered
from tests.support.needs import ROOT


@pytest.mark.parametrize(
    ("scaler", "namespace", "deployment"),
    [
        ("hpa", "shop", "123"),
        ("keda", "my-app", "my-namespace"),
        ("keda", "n" * 23, "d" * 30),
        ("keda", "n" * 24, "d" * 30),
    ],
)
def test_the_chart_installs_the_example_for_the_named_deployment(tmp_path, scaler, namespace, deployment):
    names = {"namespace": namespace, "deployment": deployment}
    keys = yaml.safe_load((ROOT / "deploy/autoscaling/service/policy.yaml").read_text())
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(keys | names))
    policy, url = read_policy(tmp_path / "policy.yaml", pytest.fail), "http://localhost:9090"
    values = names | {"scaler": scaler, "prometheusUrl": url}
    objects = rendered(
        "--set=rules.labels.release=kps", *(f"--set-string=autoscaling.{k}={v}" for k, v in values.items())
    )
    added = {kind: found for (kind, name), found in objects.items() if (kind, name) not in rendered()}
    assert added["PrometheusRule"]["metadata"]["labels"]["release"] == "kps"
    for found in added.values():
        del found["metadata"]["labels"]
    expected = [yaml.safe_load(render(policy, form, url)) for form in ("prometheus-rule", scaler)]
    assert added == {document["kind"]: document for document in expected}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("deployment=a.*", "deployment"),
        ("scaler=vpa", "scaler"),
        (f"deployment={'a' * 40},autoscaling.namespace={'b' * 40}", "too long"),
    ],
)
def test_values_that_cannot_work_are_refused(values, complaint):
    with pytest.raises(ValueError, match=complaint):
        rendered(f"--set=autoscaling.{values}")
