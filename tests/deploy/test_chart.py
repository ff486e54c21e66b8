import json
import re

import pytest
import yaml

from streamfuse.fitting import fit
from streamfuse.model.format import Model
from streamfuse.service.reloader import FIXED
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.settings.schema import Settings
from streamfuse.tools.demo.scene import simulate
from tests.deploy.chart import CHART, EVERYTHING, helm, mount, render
from tests.deploy.programs import run
from tests.kafka.broker import free_port
from tests.service.deployment import merged
from tests.service.on_kafka import OnKafka

SERIES = 'job="site-streamfuse", namespace="video"'


def pod(objects):
    return objects["Deployment"]["spec"]["template"]


def test_it_lints_strictly():
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART)
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=EVERYTHING)


def test_the_schema_knows_every_section_of_the_settings():
    known = json.loads((CHART / "values.schema.json").read_text())["properties"]["settings"]
    assert {*known["properties"], "model"} == set(Settings.model_fields)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"replica": 3}, "replica"),
        ({"settings": {"model": "model.json"}}, "model"),
        ({"settings": {"sources": {"new": {"muted": True}}}}, "topic"),
        ({"settings": {"kafka": {"bootstrap_servers": ""}}}, "set settings.kafka.bootstrap"),
        ({"settings": {"kafka": {"sasl": {"password": "x"}}}}, "stored in a ConfigMap"),
        ({"settings": {"kafka": {"sasl": {"client_secret": "x"}}}}, "stored in a ConfigMap"),
        ({"settings": {"kafka": {"schema_registry": {"password": "x"}}}}, "stored in a ConfigMap"),
        ({"settings": {"kafka": {"tls": {"key_password": "x"}}}}, "stored in a ConfigMap"),
        ({"model": {"content": "{}", "configMap": "models"}}, "only one of"),
        ({"model": {"content": "x" * (1 << 20)}}, "`streamfuse configmaps`"),
        ({"model": {"parts": 2}}, "needs model.configMap"),
        ({"keda": {"enabled": True}}, "set keda.prometheus"),
        ({"prometheusRule": {"enabled": True, "disabled": ["Drift"]}}, "no alert is named Drift"),
    ],
)
def test_wrong_values_are_refused(values, said):
    assert said in helm("template", CHART, values=values, fails=True)


def test_pods_restart_only_for_what_they_cannot_reload():
    before = pod(render())
    reloadable = {
        "sources": {"dpm": {"muted": True}, "sdp": {"weight": 2}},
        "fusion": {"method": "nms"},
        "alignment": {"timeout": "1s"},
        "limits": {"boxes": 10},
        "metrics": {"streams": ["*"]},
        "output": {"min_score": 0.3, "details": ["masks"], "redact": False},
        "streams": {"dock-*": {"sources": {"dpm": {"muted": True}}}},
    }
    assert pod(render(settings=reloadable, model={"content": "{}"})) == before
    fixed = {
        "kafka": {"tls": True},
        "output": {"format": "json"},
        "http": {"live": "off"},
        "log": {"level": "debug"},
    }
    assert set(fixed) == {name.partition(".")[0] for name in FIXED}
    sources = [("sources", {name: {"topic": "other"}}) for name in ("dpm", "new")]
    for name, change in [*fixed.items(), *sources]:
        assert pod(render(settings={name: change}))["metadata"] != before["metadata"], change


@pytest.mark.parametrize(
    "model", [{"configMap": "models"}, {"volume": {"persistentVolumeClaim": {"claimName": "m"}}}]
)
def test_the_model_and_secrets_are_mounted_as_whole_folders(model):
    objects = render(model={**model, "file": "site.json"}, secrets=["login"])
    spec = pod(objects)["spec"]
    volumes = {volume.pop("name"): volume for volume in spec["volumes"]}
    mounts = spec["containers"][0]["volumeMounts"]
    assert not any("subPath" in each for each in mounts)
    mounted = {each["mountPath"]: volumes[each["name"]] for each in mounts}
    assert mounted["/models"] == model.get("volume", {"configMap": {"name": "models"}})
    assert mounted["/secrets/login"] == {"secret": {"secretName": "login"}}
    assert "model: /models/site.json" in objects["ConfigMap"]["data"]["streamfuse.yaml"]


def test_each_pattern_finds_its_model_and_the_narrowest_comes_first(tmp_path):
    models = {"dock": {"content": "{}"}, "big": {"configMap": "m", "parts": 2}}
    streams = {"*": {"model": "none"}, "dock-*": {"model": "dock"}, "dock-1*": {"model": "big"}}
    objects = render(model={"content": "{}"}, models=models, settings={"streams": streams})
    settings = read_settings(mount(objects["ConfigMap"], tmp_path)).by_stream()
    assert settings.of("gate").model is None
    assert settings.of("dock-2").model.read_text() == "{}"
    spec = pod(objects)["spec"]
    mounts = {each["mountPath"]: each["name"] for each in spec["containers"][0]["volumeMounts"]}
    [volume] = [v for v in spec["volumes"] if v["name"] == mounts[str(settings.of("dock-1").model)]]
    assert [each["configMap"]["name"] for each in volume["projected"]["sources"]] == ["m-0", "m-1"]


def typed(tmp_path, settings, **options):
    """Renders settings as a person typed them, with no quotes added."""
    (tmp_path / "values.yaml").write_text(f"settings: {settings}")
    files = "-f", CHART.parent / "values.example.yaml", "-f", tmp_path / "values.yaml"
    return run("helm", "template", CHART, *files, "-s", "templates/settings.yaml", **options)


def test_a_bare_off_turns_the_live_page_off_and_switches_take_any_spelling(tmp_path):
    text = """{http: {live: off}, kafka: {tls: on, copartitioned: y},
        fusion: {carry: yes, smooth: no},
        sources: {dpm: {muted: on, shadow: n, stream_geometry: {a: {normalised: off}}}}}"""
    settings = read_settings(mount(yaml.safe_load(typed(tmp_path, text)), tmp_path / "etc"))
    assert (settings.http.live, settings.kafka.tls, settings.fusion.smooth) == ("off", True, False)
    assert settings.sources["dpm"].muted


def test_the_chart_knows_every_switch():
    template = (CHART / "templates/_settings.tpl").read_text()
    known = re.findall(r"\w+", re.search(r"\$switches := (.*)", template)[1])
    for section in Settings.model_json_schema()["$defs"].values():
        for name, setting in section.get("properties", {}).items():
            if any(kind.get("type") == "boolean" for kind in setting.get("anyOf", [setting])):
                assert name in known


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("{fusion: {labels: [car, no]}}", "fusion.labels.1"),
        ("{sources: {dpm: {aliases: {on: lit}}}}", "sources.dpm.aliases.true"),
        ("{sources: {dpm: {stream: n}}}", "sources.dpm.stream"),
        ("{sources: {y: {topic: t}}}", "sources.true"),
    ],
)
def test_a_name_that_helm_took_for_a_boolean_is_refused(tmp_path, text, place):
    assert f"settings.{place}: Helm reads a bare" in typed(tmp_path, text, fails=True)


def test_a_release_may_be_named_like_a_boolean():
    objects = render(**EVERYTHING, fullnameOverride="no")
    assert objects["Service"]["metadata"]["name"] == "no"
    assert objects["ScaledObject"]["spec"]["scaleTargetRef"]["name"] == "no"
    assert pod(objects)["spec"]["volumes"][0]["configMap"]["name"] == "no"


def test_numbers_and_names_reach_the_service_unchanged(tmp_path):
    sources = {"dpm": {"frame_offset": -(10**12), "streams": ["007", "no", "*"]}}
    objects = render(settings={"sources": sources, "limits": {"open_boxes": 30_000_000}})
    settings = read_settings(mount(objects["ConfigMap"], tmp_path))
    assert settings.limits.open_boxes == 30_000_000
    assert settings.sources["dpm"].frame_offset == -(10**12)
    assert list(settings.sources["dpm"].streams) == ["007", "no", "*"]


@pytest.mark.parametrize(
    ("kafka", "most", "over_replicas"),
    [({}, 12, "max"), ({"shards": 3, "copartitioned": True}, 3, "sum")],
)
def test_keda_scales_on_the_lag_up_to_the_shards(kafka, most, over_replicas):
    keda = {**EVERYTHING["keda"], "minReplicas": 4, "maxReplicas": 50}
    objects = render(keda=keda, settings={"kafka": kafka})
    spec = objects["ScaledObject"]["spec"]
    assert (spec["minReplicaCount"], spec["maxReplicaCount"]) == (min(4, most), most)
    query = f"{over_replicas}(sum by (instance) (streamfuse_lag_records{{{SERIES}}}))"
    assert spec["triggers"][0]["metadata"]["query"] == query
    assert "replicas" not in objects["Deployment"]["spec"]


def test_rules_and_dashboard_see_only_their_own_release(tmp_path):
    objects = render(**EVERYTHING)
    rules = objects["PrometheusRule"]["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    run("promtool", "check", "rules", tmp_path / "rules.yaml")
    [dashboard] = map(json.loads, objects["dashboard"]["data"].values())
    queries = [rule["expr"] for group in rules["groups"] for rule in group["rules"]]
    queries += [each["expr"] for panel in dashboard["panels"] for each in panel.get("targets", ())]
    for query in queries:
        assert query.count(SERIES) == len(re.findall(r"streamfuse_|ALERTS", query)) > 0, query
    assert objects["Service"]["metadata"]["name"] == "site-streamfuse"
    assert dashboard["title"] == "streamfuse (video/site-streamfuse)"


def test_alerts_can_be_labelled_linked_and_left_out():
    wanted = {"alertLabels": {"team": "vision"}, "runbookUrl": "https://example.com/runbook"}
    values = {**EVERYTHING["prometheusRule"], **wanted, "disabled": ["StreamfuseDrift"]}
    found = render(prometheusRule=values)["PrometheusRule"]
    assert found["metadata"]["labels"]["release"] == "monitoring"
    alerts = {r.get("alert"): r for group in found["spec"]["groups"] for r in group["rules"]}
    assert "StreamfuseDrift" not in alerts
    assert alerts["StreamfuseDown"]["labels"] == {"severity": "critical", "team": "vision"}
    link = alerts["StreamfuseDown"]["annotations"]["runbook_url"]
    assert link == "https://example.com/runbook#streamfusedown"


def test_the_rendered_settings_start_the_service_and_an_upgrade_reaches_it(tmp_path, kafka):
    fit(*simulate(1, 30, seed=1), methods=["wbf"]).save(path := tmp_path / "model.json")
    model = {"content": path.read_text()}
    site = OnKafka(tmp_path, kafka, {"careful": 1, "eager": 1})
    try:
        # The chart takes no port 0.
        settings = merged(site.settings, {"http": {"port": free_port()}})
        objects = render(over={}, settings=settings)
        replica = site.launch(mount(objects["ConfigMap"], tmp_path / "etc"))
        site.replicas.append(replica)
        site.until(replica.ready)
        container = pod(objects)["spec"]["containers"][0]
        assert container["ports"][0]["containerPort"] == settings["http"]["port"]
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            assert replica.get(container[probe]["httpGet"]["path"]) == (200, "ok\n")
        site.play([1], sources=site.partitions)
        site.wait_for(1)

        settings["sources"]["eager"]["muted"] = True
        mount(render(over={}, settings=settings, model=model)["ConfigMap"], tmp_path / "etc")
        site.until(lambda: 'streamfuse_source_muted{source="eager"} 1' in replica.metrics())
        site.play([2], sources=site.partitions)
        seen = [(frame.model, list(frame.detections.weights)) for frame in site.wait_for(2)]
        assert seen == [(None, ["careful", "eager"]), (Model.load(path).id, ["careful"])]
    finally:
        site.close()
