"""One Apache Kafka KRaft node on loopback. `make kafka` runs it on port 9092, or on KAFKA_PORT."""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
JARS = POM.parents[2] / "build" / "kafka"
CLUSTER_ID = "c3RyZWFtZnVzZS10ZXN0cw"


def missing_tools():
    return [tool for tool in ("java", "mvn") if shutil.which(tool) is None]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch_jars():
    stamp = JARS / "pom.xml"
    with POM.open("rb") as pom:
        # Several test processes start a broker at once.
        fcntl.flock(pom, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_bytes() == pom.read():
            return
        shutil.rmtree(JARS, ignore_errors=True)
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
        subprocess.run(["mvn", "-q", "-B", "-f", str(POM), *goal], check=True)
        shutil.copy(POM, stamp)


def _listed(ports):
    return ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())


class Broker:
    """A broker whose data lives in `folder`, so that it can be stopped and started again.

    `listeners` maps the name of each further listener to its security protocol. In a cluster,
    `controllers` maps the id of each node to its controller's port.
    """

    def __init__(
        self,
        folder,
        port=None,
        listeners=None,
        properties=None,
        *,
        node=1,
        controllers=None,
        jvm=("-Xmx1g",),
    ):
        fetch_jars()
        self.folder = Path(folder)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process, self.answering, self._jvm = None, False, jvm
        controllers = controllers or {node: free_port()}
        voters = [f"{voter}@127.0.0.1:{port}" for voter, port in controllers.items()]
        self.ports = {"PLAINTEXT": self.port} | {name: free_port() for name in listeners or {}}
        self.advertised = dict(self.ports)
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.format_options = []
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listeners": _listed(self.ports | {"CONTROLLER": controllers[node]}),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **(properties or {}),
        }
        self.file = self.folder / "server.properties"

    def _java(self, *arguments):
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        return ["java", *self._jvm, quiet, "-cp", f"{JARS}/*", *arguments]

    def start(self):
        if not self.file.exists():
            self.properties["advertised.listeners"] = _listed(self.advertised)
            self.file.write_text("".join(f"{k}={v}\n" for k, v in self.properties.items()))
            tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", str(self.file)]
            subprocess.run(self._java(*tool, *self.format_options), check=True, capture_output=True)
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            command = self._java("kafka.Kafka", str(self.file))
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                self.answering = True
                return self
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")

    def stop(self):
        self.answering = False
        self.process.kill()
        self.process.wait()

    def shut_down(self):
        """Cleanly: it first hands its partitions over."""
        self.answering = False
        self.process.terminate()
        self.process.wait(90)

    def hang(self):
        self.answering = False
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)
        self.answering = True

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def main():
    if missing := missing_tools():
        sys.exit(f"Apache Kafka needs Java 17 and Maven; not found: {', '.join(missing)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(os.environ.get("KAFKA_PORT", 9092))
    with tempfile.TemporaryDirectory() as folder, Broker(folder, port=port) as broker:
        print(f"Kafka is listening on {broker.address}. Ctrl-C stops it and deletes its data.")
        sys.stdout.flush()
        with contextlib.suppress(KeyboardInterrupt):
            broker.process.wait()


if __name__ == "__main__":
    main()
