"""The chart on a real kube-apiserver. There is no kubelet, so no pod runs."""

import json
import secrets
import ssl
import urllib.request
from base64 import b64decode
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

from streamfuse.cli.configmaps import configmaps
from streamfuse.model.format import Curve, Model
from tests.deploy.chart import CHART, EVERYTHING, helm
from tests.deploy.programs import program, run, running, until
from tests.kafka.broker import free_port
from tests.stored.test_format_1 import MODEL

CUSTOM = {
    "ServiceMonitor": ("monitoring.coreos.com", "v1"),
    "PrometheusRule": ("monitoring.coreos.com", "v1"),
    "ScaledObject": ("keda.sh", "v1alpha1"),
}


class Cluster:
    def __init__(self, folder, stack):
        etcd, peer, port = f"http://127.0.0.1:{free_port()}", free_port(), free_port()
        self._url, self._token = f"https://127.0.0.1:{port}", secrets.token_hex()
        key, self._certificate = folder / "key.pem", folder / "certificate.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
        names = "-addext", "subjectAltName=IP:127.0.0.1"
        run("openssl", *request.split(), *names, "-keyout", key, "-out", self._certificate)
        (folder / "tokens").write_text(f"{self._token},test,test,system:masters\n")
        flags = {
            "etcd": {
                "data-dir": folder / "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": f"http://127.0.0.1:{peer}",
            },
            "kube-apiserver": {
                "etcd-servers": etcd,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "endpoint-reconciler-type": "none",
                "secure-port": port,
                "tls-cert-file": self._certificate,
                "tls-private-key-file": key,
                "token-auth-file": folder / "tokens",
                "service-account-issuer": self._url,
                "service-account-key-file": key,
                "service-account-signing-key-file": key,
                "service-cluster-ip-range": "10.0.0.0/24",
                # No controller runs that would make the default account.
                "disable-admission-plugins": "ServiceAccount",
            },
        }
        for name, given in flags.items():
            command = [program(name), *(f"--{flag}={value}" for flag, value in given.items())]
            stack.enter_context(running(command, log := folder / f"{name}.log"))
        until(lambda: self.has("/readyz"), lambda: log.read_text()[-3000:])
        (folder / "empty").touch(0o600)
        self.login = [f"--kubeconfig={folder / 'empty'}", f"--kube-apiserver={self._url}"]
        self.login += [f"--kube-token={self._token}", f"--kube-ca-file={self._certificate}"]

    def call(self, path, body=None):
        https = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self._certificate)
        )
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
        with opener.open(urllib.request.Request(self._url + path, data, headers), timeout=60) as r:
            return json.load(r) if "json" in r.headers["Content-Type"] else r.read()

    def has(self, path):
        try:
            return bool(self.call(path))
        except OSError:
            return False

    def define(self, kind, group, version):
        """A stand-in for the operator's own definition, which takes any `spec`."""
        plural, anything = f"{kind.lower()}s", {"x-kubernetes-preserve-unknown-fields": True}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything}}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        body = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.call("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body)
        until(lambda: self.has(f"/apis/{group}/{version}/{plural}"), lambda: f"no {plural}")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def test_a_release_installs_upgrades_and_rolls_back(cluster):
    for kind, (group, version) in CUSTOM.items():
        cluster.define(kind, group, version)
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.call("/api/v1/namespaces", {"metadata": {"name": "video", "labels": restricted}})
    where = "-n", "video", *cluster.login
    upgrade = partial(helm, "upgrade", "--install", "site", CHART, *where)

    def get(api, plural):
        return cluster.call(f"/{api}/namespaces/video/{plural}/site-streamfuse")

    def state():
        generation = get("apis/apps/v1", "deployments")["metadata"]["generation"]
        return generation, "muted: true" in get("api/v1", "configmaps")["data"]["streamfuse.yaml"]

    upgrade(values=EVERYTHING)
    for kind, (group, version) in CUSTOM.items():
        assert get(f"apis/{group}/{version}", f"{kind.lower()}s")["spec"]
    template = get("apis/apps/v1", "deployments")["spec"]["template"]
    template["metadata"]["name"] = "one"
    admitted = cluster.call("/api/v1/namespaces/video/pods", template)
    assert admitted["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    selector = get("apis/policy/v1", "poddisruptionbudgets")["spec"]["selector"]["matchLabels"]
    assert selector == get("api/v1", "services")["spec"]["selector"]
    assert selector.items() <= admitted["metadata"]["labels"].items()

    assert state() == (1, False)
    upgrade(values={**EVERYTHING, "settings": {"sources": {"dpm": {"muted": True}}}})
    assert state() == (1, True)
    run("helm", "rollback", "site", *where)
    assert state() == (1, False)
    upgrade(values={**EVERYTHING, "settings": {"sources": {"new": {"topic": "new"}}}})
    assert state() == (2, False)


def test_a_model_of_thousands_of_labels_reaches_its_pods(cluster, tmp_path, capsys):
    model, random = Model.load(MODEL), np.random.default_rng(0)
    for source in model.sources.values():
        for label in range(3000):
            columns = np.sort(random.random((5, 16))).round(6).tolist()
            columns[0] = np.sort(random.random(16, np.float32) + np.arange(16)).tolist()
            source.labels[str(label)] = Curve(
                **dict(zip(Curve.__struct_fields__, columns, strict=True))
            )
    model.save(tmp_path / "model.json")
    configmaps(tmp_path / "model.json")
    printed = capsys.readouterr()
    cluster.call("/api/v1/namespaces", {"metadata": {"name": "video"}})
    maps = "/api/v1/namespaces/video/configmaps"
    for each in json.loads(printed.out)["items"]:
        cluster.call(maps, each)
    advised = printed.err.split()[-2:]
    helm("install", "site", CHART, "-n", "video", *cluster.login, *advised, values={})
    deployment = cluster.call("/apis/apps/v1/namespaces/video/deployments/site-streamfuse")
    [volume] = [v for v in deployment["spec"]["template"]["spec"]["volumes"] if "projected" in v]
    (folder := tmp_path / "models").mkdir()
    for each in volume["projected"]["sources"]:
        for name, text in cluster.call(f"{maps}/{each['configMap']['name']}")["binaryData"].items():
            (folder / name).write_bytes(b64decode(text))
    assert len(list(folder.iterdir())) > 1
    assert Model.load(folder).id == model.id
    assert "model: /models\n" in cluster.call(f"{maps}/site-streamfuse")["data"]["streamfuse.yaml"]
