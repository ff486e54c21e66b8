"""Three Apache Kafka nodes on loopback, with replication 3 and `min.insync.replicas` 2."""

import contextlib
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.kafka.broker import Broker, free_port

PROPERTIES = {
    "default.replication.factor": 3,
    "offsets.topic.replication.factor": 3,
    "min.insync.replicas": 2,
    # A broker that is back takes over from leaders that are alive, by default after 5 minutes.
    "leader.imbalance.check.interval.seconds": 2,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}
# Three of them must start and run on two cores.
SMALL = ["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]


class Cluster:
    """Starts and stops as one Broker does. `brokers` maps each node's id to its Broker."""

    def __init__(self, folder, properties=None):
        self.folder, self.brokers = Path(folder), {}
        controllers = {node: free_port() for node in (1, 2, 3)}
        for node in controllers:
            (home := self.folder / f"broker-{node}").mkdir()
            options = {"node": node, "controllers": controllers, "jvm": SMALL}
            self.brokers[node] = Broker(home, properties=PROPERTIES | (properties or {}), **options)
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def start(self):
        # None opens its port before there is a quorum.
        with ThreadPoolExecutor() as pool:
            list(pool.map(Broker.start, self.brokers.values()))
        self.heal()
        return self

    def stop(self):
        for broker in self.brokers.values():
            if broker.process:
                broker.stop()

    def _await(self, condition, seconds=120):
        """Ask a running broker for the cluster's metadata until it meets the condition."""
        deadline = time.monotonic() + seconds
        running = ",".join(each.address for each in self.brokers.values() if each.answering)
        while time.monotonic() < deadline:
            admin = AdminClient({"bootstrap.servers": running, "log_level": 0})
            with contextlib.suppress(KafkaException):
                metadata = admin.list_topics(timeout=2)
                partitions = [p for t in metadata.topics.values() for p in t.partitions.values()]
                if condition(metadata.brokers, partitions):
                    return partitions
            time.sleep(0.3)
        raise AssertionError(f"the cluster did not settle in {seconds} s")

    def heal(self):
        """Wait until every replica is in sync, and every partition has its first leader back."""
        return self._await(
            lambda brokers, partitions: (
                len(brokers) == 3
                and all(len(p.isrs) == 3 and p.leader == p.replicas[0] for p in partitions)
            )
        )

    def leaders(self):
        """The ids of the nodes that lead partitions, the busiest first."""
        return [node for node, _ in Counter(p.leader for p in self.heal()).most_common()]

    @contextlib.contextmanager
    def without(self, node, how):
        """Enters once the others have taken over from a node that was `how`; it then comes back."""
        broker = self.brokers[node]
        leave, come_back = {
            "killed": (broker.stop, broker.start),
            "shut down": (broker.shut_down, broker.start),
            "hung": (broker.hang, broker.resume),
        }[how]
        leave()
        try:
            self._await(lambda brokers, _: node not in brokers)
            yield
        finally:
            come_back()
        self.heal()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()
