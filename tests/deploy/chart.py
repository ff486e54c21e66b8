"""Renders the chart."""

import yaml

from tests.deploy.programs import DEPLOY, run

CHART = DEPLOY / "chart"
EXAMPLE = "-f", DEPLOY / "values.example.yaml"
EVERYTHING = {
    "model": {"configMap": "models"},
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


def helm(*arguments, values, **options):
    """`values` are laid over the example's."""
    return run("helm", *arguments, *EXAMPLE, "-f", "-", input=yaml.safe_dump(values), **options)


def render(**values):
    """The objects of the release `site` in the namespace `video`, by kind."""
    text = helm("template", "site", CHART, "-n", "video", values=values)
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
