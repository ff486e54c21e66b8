from prometheus_client.parser import text_string_to_metric_families


def samples(replica):
    families = text_string_to_metric_families(replica.metrics())
    return [sample for family in families for sample in family.samples]


def metric(replica, name, **labels):
    """The sum over the series that have these labels."""
    found = [
        sample.value
        for sample in samples(replica)
        if sample.name in (name, f"streamfuse_{name}") and labels.items() <= sample.labels.items()
    ]
    return sum(found) if found else None
