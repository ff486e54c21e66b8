"""The Compose file, and its scripts, settings, rules and dashboard as plain processes."""

import json
import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from tests.deploy.programs import DASHBOARD, DEPLOY, run, running, until
from tests.deploy.prometheus import scraping
from tests.kafka.broker import free_port
from tests.service.deployment import merged
from tests.service.on_kafka import OnKafka

SCRIPTS = DEPLOY / "compose"
SETTINGS = yaml.safe_load((SCRIPTS / "settings/streamfuse.yaml").read_text())
QUERIES = [
    (panel["title"], target["expr"].replace("$__rate_interval", "5s"))
    for panel in json.loads(DASHBOARD.read_text())["panels"]
    for target in panel.get("targets", ())
]
ONLY_IN_TROUBLE = {"Streams in trouble", "Records and boxes not used", "Muted and shadow sources"}


def test_the_file_is_valid_and_its_parts_fit():
    text = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    services = json.loads(text)["services"]
    for service in services.values():
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or Path(volume["source"]).exists(), volume
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
    for name, source in SETTINGS["sources"].items():
        assert services[name]["command"] == [name, source["topic"]]
        assert services[name]["entrypoint"][-1] == SETTINGS["kafka"]["bootstrap_servers"]


def test_a_stopped_and_a_broken_detector_raise_their_own_alerts(tmp_path, kafka):
    with ExitStack() as stack:
        site = stack.enter_context(closing(OnKafka(tmp_path, kafka, {"unused": 1})))
        sources = {name: {"topic": site.topic(name)} for name in SETTINGS["sources"]}
        port = free_port()
        # A long timeout, so that a busy machine makes no record late.
        ours = {"model": "model.json", "http": {"port": port}, "alignment": {"timeout": "2s"}}
        site.settings = merged(merged(SETTINGS, site.settings | {"sources": sources}), ours)
        path = site.write_settings()
        run(sys.executable, SCRIPTS / "prepare.py", path)
        site.replicas.append(replica := site.launch(path))

        def start(name):
            command = [sys.executable, SCRIPTS / "detector.py", kafka, name, site.topic(name)]
            return stack.enter_context(running(command, tmp_path / f"{name}.log"))

        detectors = {name: start(name) for name in sources}
        prometheus = stack.enter_context(scraping(f"127.0.0.1:{port}", tmp_path))

        def fires(*alerts):
            until(lambda: prometheus.firing() == set(alerts), prometheus.firing)

        def empty():
            return {title for title, query in QUERIES if not prometheus.query(query)}

        def shows(title, *sources):
            def shown():
                queries = [query for panel, query in QUERIES if panel == title]
                return {each["source"] for query in queries for each in prometheus.query(query)}

            until(lambda: shown() == set(sources), shown)

        until(lambda: empty() == ONLY_IN_TROUBLE and not prometheus.query("ALERTS"), empty)

        broken = "WeightAtFloor", "careful"
        detectors["careful"].send_signal(signal.SIGUSR1)
        fires(broken)
        detectors["margin"].terminate()
        assert detectors["margin"].wait(60) == 0
        fires(broken, ("SourceSilent", "margin"), ("PartialFrames", None))
        shows("Streams in trouble", "careful", "margin")

        muted = {"careful": {"muted": True}, "margin": {"muted": True}}
        site.write_settings(sources=muted).replace(replica.path)
        fires()
        shows("Muted and shadow sources", "careful", "margin")
        shows("Records and boxes not used", "careful")
