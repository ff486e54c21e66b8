"""Renders the chart."""

import yaml

from tests.deploy.programs import DEPLOY, run
from tests.service.deployment import merged

CHART = DEPLOY / "chart"
EXAMPLE = yaml.safe_load((DEPLOY / "values.example.yaml").read_text())
EVERYTHING = {
    "model": {"configMap": "models"},
    "models": {"dock": {"configMap": "dock"}},
    "secrets": ["kafka-login"],
    "env": [{"name": "STREAMFUSE_LOG__LEVEL", "value": "debug"}],
    "envFrom": [{"secretRef": {"name": "more"}}],
    "imagePullSecrets": [{"name": "registry"}],
    "podLabels": {"team": "vision"},
    "podAnnotations": {"note": "1"},
    "nodeSelector": {"pool": "cpu"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "monitoring"}},
    "dashboard": {"enabled": True, "annotations": {"grafana_folder": "Vision"}},
    "keda": {"enabled": True, "prometheus": "http://prometheus:9090"},
}


def helm(*arguments, values, over=EXAMPLE, **options):
    text = yaml.safe_dump(merged(over, values))
    return run("helm", *arguments, "-f", "-", input=text, **options)


def render(over=EXAMPLE, **values):
    """The objects of the release `site` in the namespace `video`, by kind."""
    text = helm("template", "site", CHART, "-n", "video", values=values, over=over)
    return {
        "dashboard" if each["metadata"]["name"].endswith("-dashboard") else each["kind"]: each
        for each in yaml.safe_load_all(text)
    }


def mount(config_map, folder):
    """Write or update its files as the kubelet does: behind one link, which is then replaced."""
    version = folder / f"..{len(list(folder.glob('..*')))}"
    version.mkdir(parents=True)
    for name, text in config_map["data"].items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for name in config_map["data"]:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    return folder / "streamfuse.yaml"
