"""Deletes and makes a deployment's topics, in memory or on Apache Kafka."""

import uuid

from streamfuse.bus.kafka import topics


def delete_topic(site, name):
    topic = site.topic(name)
    if log := getattr(site, "log", None):
        for number in range(log.counts.pop(topic)):
            log.entries.pop((topic, number), None)
            log.firsts.pop((topic, number), None)
        if name == "state":
            log.commits.clear()
        return
    site.flush()
    was = described(site, name)
    # The test's own clients would have the broker create it again.
    site.reconnect()
    site._read.pop(topic, None)
    site.call(site.admin.delete_topics([topic]))
    site.until(lambda: described(site, name) != was)


def create_topic(site, name, partitions=1, **configs):
    topic = site.topic(name)
    if name in site.partitions:
        site.partitions[name] = partitions
    if log := getattr(site, "log", None):
        log.counts[topic], log.ids[topic] = partitions, uuid.uuid4().hex
    else:
        configs = {key.replace("_", "."): str(value) for key, value in configs.items()}
        assert not site.call(topics.create(site.admin, {topic: topics.Wanted(partitions, configs)}))


def described(site, name):
    return site.call(topics.describe(site.admin, [site.topic(name)])).get(site.topic(name))
