"""The operator's pages keep up with the alerts, the metrics and the chart."""

import re

import yaml

from streamfuse.service.metrics import COUNTERS, GAUGES, HISTOGRAMS, OUTCOMES
from tests.deploy.chart import CHART, render
from tests.deploy.programs import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_alert_links_to_its_own_runbook_entry():
    rules = render(prometheusRule={"enabled": True, "runbookUrl": "runbook.md"})["PrometheusRule"]
    alerts = [r for group in rules["spec"]["groups"] for r in group["rules"] if "alert" in r]
    entries = re.findall(r"^### (\w+)$", page("runbook.md"), re.MULTILINE)
    assert {rule["alert"]: rule["annotations"]["runbook_url"] for rule in alerts} == {
        entry: f"runbook.md#{entry.lower()}" for entry in entries
    }


def test_the_metrics_listed_are_those_served():
    table = page("reference.md").partition("## Metrics")[2]
    assert set(re.findall(r"^\| `(\w+)", table, re.MULTILINE)) == {
        *(f"{name}_total" for name in COUNTERS),
        *(f"{name}_seconds" for name in HISTOGRAMS),
        *(*GAUGES, "ready", "change_refused", "model_info"),
    }


def test_every_outcome_of_a_record_is_explained():
    text = page("monitoring.md") + page("messages.md")
    assert [outcome for outcome in OUTCOMES if f"`{outcome}`" not in text] == []


def test_every_value_of_the_chart_is_explained():
    text = page("deploy.md")
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [name for name in values if f"`{name}" not in text] == []


def test_the_examples_of_values_render():
    chart = page("deploy.md").partition("## Deploy on Kubernetes")[2].partition("\n## ")[0]
    login, scaling = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", chart, re.DOTALL))
    assert {"ServiceMonitor", "PrometheusRule", "dashboard"} <= set(render(**login))
    assert "ScaledObject" in render(**scaling)
