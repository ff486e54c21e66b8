"""promtool's rule tests. Each changes a few series of a healthy deployment at minute 10."""

import re
from itertools import accumulate
from typing import NamedTuple

import pytest
import yaml

from streamfuse.service.metrics import COUNTERS, GAUGES, HISTOGRAMS
from tests.deploy.programs import DASHBOARD, RULES, run

GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"] if "alert" in rule}
ONSET = 10


def of_each(series):
    return {name.replace("@", f'source="{s}"'): v for s in "ab" for name, v in series.items()}


def latency(bound):
    """Every frame is in the bucket up to `bound`."""
    bounds = "0.1", "1.0", "2.5", "5.0", "15.0", "+Inf"
    return {f'latency_seconds_bucket{{le="{le}"}}': 90 * (float(le) >= bound) for le in bounds}


# Counters are given as their rise in a minute.
ACCEPTED = 'records_total{@,outcome="accepted"}'
COMPLETE = 'frames_total{closed="complete"}'
HEALTHY = {
    "ready": 1,
    "timeout_seconds": 0.2,
    COMPLETE: 600,
    **latency(0.1),
    **of_each({ACCEPTED: 600, "least_weight{@}": 1, "lag_records{@}": 3}),
    **of_each({"source_muted{@}": 0, "source_shadow{@}": 0}),
}
IDLE = {COMPLETE: 0, **of_each({ACCEPTED: 0})}
A = {"source": "a"}


class Fault(NamedTuple):
    """It raises `alert` within `minutes`. `said` is the value in its summary."""

    alert: str
    series: dict
    minutes: int
    said: str = ""
    labels: dict = {}  # noqa: RUF012


SOURCE_FAULTS = [
    Fault("PartialFrames", {'missing_total{source="a"}': 150}, 15, "25%"),
    Fault(
        "SourceSilent", {'silent_streams{source="a"}': 1, 'missing_total{source="a"}': 6}, 4, "", A
    ),
    Fault(
        "SourceSilent",
        {'source_quiet_seconds{source="a"}': 90, 'missing_total{source="a"}': 600},
        4,
        labels=A,
    ),
    Fault("SourceNeverMatches", {'unmatched_streams{source="a"}': 2}, 5, "2", A),
    Fault("InvalidRecords", {'records_total{source="a",outcome="malformed"}': 200}, 11, "25%", A),
    Fault("InvalidBoxes", {'dropped_boxes_total{source="a"}': 1800}, 11, "3", A),
    Fault(
        "WeightAtFloor",
        {'alarmed_streams{source="a",alarm="astray"}': 2, 'least_weight{source="a"}': 1e-6},
        5,
        "2",
        A,
    ),
    Fault("SourcesDisagree", {'alarmed_streams{source="a",alarm="disputed"}': 3}, 10, "3"),
    Fault("VersionMismatch", {'version_mismatch{source="a"}': 1}, 30, labels=A),
]
FAULTS = [
    *SOURCE_FAULTS,
    Fault("Down", {**IDLE, "ready": 0}, 5),
    Fault("Down", dict.fromkeys(HEALTHY), 10),
    Fault("NoOutput", {COMPLETE: 0}, 5),
    Fault("NoOutput", {**IDLE, 'lag_records{source="a"}': 5000}, 5),
    Fault("NoInput", {**IDLE, 'records_total{source="a",outcome="muted"}': 600}, 12),
    Fault("Reconnecting", {"recoveries_total": 1}, 15),
    Fault("CorruptPartition", {"corrupt_partitions": 1}, 1),
    Fault("ExpiredRecords", {'expired_records_total{topic="t"}': 5}, 0, labels={"topic": "t"}),
    Fault("ChangeRefused", {"change_refused": 1}, 10),
    Fault("MisplacedKeys", {"misplaced_sources": 1}, 5),
    Fault("CameraQuiet", {"quiet_streams": 2}, 3, "2"),
    Fault("HighLatency", latency(5), 15, "4.875s"),
    Fault("Lagging", {'lag_records{source="a"}': 19_997}, 10, "20k"),
    Fault("Overflow", {'frames_total{closed="overflow"}': 10}, 10),
]
HARMLESS = {
    "health": {},
    "a long timeout that is waited out": {"timeout_seconds": 6, **latency(15)},
    "a second of lag at a high rate": of_each({ACCEPTED: 600_000, "lag_records{@}": 10_000}),
    "a few late records": {'missing_total{source="a"}': 12},
    "a few bad records": {'records_total{source="a",outcome="invalid"}': 1},
    "a few bad boxes": {'dropped_boxes_total{source="a"}': 30},
    "silence that means an empty scene": {'silent_streams{source="a"}': 1},
    "a weight that was set to 0": {'least_weight{source="a"}': 0},
    "a muted source that has stopped": {
        'source_muted{source="a"}': 1,
        'records_total{source="a",outcome="accepted"}': 0,
        'source_quiet_seconds{source="a"}': 900,
    },
}


def series(name, values, instance="one"):
    metric, _, labels = name.rstrip("}").partition("{")
    if metric.endswith(("_total", "_bucket")) and None not in values:
        values = list(accumulate(values))
    return {
        "series": f'streamfuse_{metric}{{job="streamfuse",instance="{instance}",{labels}}}',
        "values": " ".join("_" if value is None else f"{value:f}" for value in values),
    }


def changed(changes, minutes):
    return [
        series(name, [HEALTHY.get(name, 0)] * ONSET + [value] * (minutes + 1))
        for name, value in (HEALTHY | changes).items()
    ]


def firing(minute, *names):
    samples = [{"labels": f'{{alertname="Streamfuse{name}"}}', "value": 1} for name in names]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}


def never_fired(minute):
    query = f'count_over_time(ALERTS{{alertstate="firing"}}[{minute}m])'
    return {"expr": query, "eval_time": f"{minute}m", "exp_samples": []}


def raised(minute, name, labels, said=""):
    rule = ALERTS[f"Streamfuse{name}"]
    summary = re.sub(r"{{ \$value.*?}}", said, rule["annotations"]["summary"])
    summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda found: labels[found[1]], summary)
    labels = {"job": "streamfuse", **rule["labels"], **labels}
    expected = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
    return {"alertname": rule["alert"], "eval_time": f"{minute}m", "exp_alerts": expected}


@pytest.fixture
def check(tmp_path):
    def check(inputs, queries, alerts=(), interval="1m"):
        test = {"interval": interval, "input_series": inputs, "promql_expr_test": queries}
        tests = {"rule_files": [str(RULES)], "tests": [{**test, "alert_rule_test": [*alerts]}]}
        path = tmp_path / "test.yaml"
        path.write_text(yaml.safe_dump({**tests, "evaluation_interval": interval}))
        assert "SUCCESS" in run("promtool", "test", "rules", path)

    return check


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.alert)
def test_a_fault_raises_its_alert_and_no_other(check, fault):
    end = ONSET + fault.minutes
    queries = [never_fired(ONSET + fault.minutes // 2 - 1), firing(end, fault.alert)]
    alert = raised(end, fault.alert, fault.labels, fault.said)
    check(changed(fault.series, fault.minutes), queries, [alert])


@pytest.mark.parametrize("changes", HARMLESS.values(), ids=HARMLESS)
def test_nothing_fires_for(check, changes):
    check(changed(changes, 40), [never_fired(ONSET + 40)])


@pytest.mark.parametrize("state", ["muted", "shadow"])
def test_a_source_that_is_not_fused_raises_nothing(check, state):
    changes = {name: value for fault in SOURCE_FAULTS for name, value in fault.series.items()}
    check(changed({**changes, f'source_{state}{{source="a"}}': 1}, 40), [never_fired(ONSET + 40)])


def test_a_replica_that_is_starting_or_has_no_shard_raises_nothing(check):
    others = [series(name, [0] * 40, "two") for name in HEALTHY]
    check([*changed({}, 30), *others], [never_fired(39)])


def test_a_stopped_camera_s_alert_outlasts_an_outage_and_a_handover_until_it_returns(check):
    # The first replica is cut off at minute 10 and replaced at 40, and the camera returns at 60.
    first = {"ready": [1] * 10 + [0] * 30, "quiet_streams": [1] * 10 + [0] * 30}
    second = {"ready": [1] * 30, "quiet_streams": [0] + [1] * 19 + [0] * 10}
    inputs = [series(name, values) for name, values in first.items()]
    inputs += [series(name, [None] * 40 + values, "two") for name, values in second.items()]
    query = 'count_over_time(ALERTS{alertstate="firing", alertname="StreamfuseCameraQuiet"}[%dm])'

    def fired(minute, span, count):
        samples = [{"labels": "{}", "value": count}] if count else []
        expr = f"sum({query % span})"
        return {"expr": expr, "eval_time": f"{minute}m30s", "exp_samples": samples}

    check(inputs, [fired(59, 57, 57), fired(69, 7, 0)])


def test_records_that_expired_before_the_first_scrape_are_noticed_for_a_while(check):
    found = series('expired_records_total{topic="t"}', [None] * 5 + [700] * 40)
    check([*changed({}, 35), found], [firing(6, "ExpiredRecords"), firing(40)])


@pytest.mark.parametrize("of", ["agreement", "confidence"])
@pytest.mark.parametrize(
    ("yesterday", "today", "shadow", "fires"),
    [(0, -0.3, 0, True), (0, -0.3, 1, False), (-0.3, -0.3, 0, False), (-0.3, 0, 0, False)],
    ids=["a change", "a shadow", "another scene", "a repair"],
)
def test_drift_is_a_change_away_from_the_model(check, of, yesterday, today, shadow, fires):
    steady = {"ready": 1, 'source_muted{source="a"}': 0, 'source_shadow{source="a"}': shadow}
    inputs = [series(name, [value] * 320) for name, value in steady.items()]
    inputs.append(series(f'{of}_drift{{source="a"}}', [yesterday] * 300 + [today] * 20))
    alerts = [raised(1560, "Drift", {**A, "of": of})] if fires else []
    check(inputs, [never_fired(1520 if fires else 1590)], alerts, "5m")


def test_every_alert_has_a_test():
    assert {f"Streamfuse{fault.alert}" for fault in FAULTS} | {"StreamfuseDrift"} == set(ALERTS)


def test_every_metric_that_is_queried_exists():
    known = {*GAUGES, "ready", "change_refused", "model_info"}
    known |= {f"{name}_total" for name in COUNTERS}
    known |= {f"{name}_seconds_bucket" for name in HISTOGRAMS}
    assert (
        set(re.findall(r"(?<!:)streamfuse_(\w+)", RULES.read_text() + DASHBOARD.read_text()))
        <= known
    )
