"""Where records say their stream, frame and time, when the settings look in the wrong place."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.changes import changed
from streamfuse.tools.doctor.findings import Finding, listed, of_source
from streamfuse.tools.doctor.samples import TopicSample
from streamfuse.tools.doctor.traces import SourceSample, read_topic
from streamfuse.wire.naming import REPLAYED

TRIED, HEADERS = 150, 6
# A number this large is a time since the Unix epoch, and no count of frames or of running time.
WALL = 1e8
# Other headers may hold anything, a token included, and a stream's name is printed.
_STREAM_WORDS = "stream", "cam", "sensor", "source", "video", "device", "channel"

Way = Mapping[str, str]


def check_metadata(case: Case) -> Iterator[Finding]:
    """Tries each place with the service's own reader, the plainest first."""
    for name, reading in case.readings.items():
        topic = case.settings.sources[name].topic
        total = len(reading.keyed) + reading.bad.total()
        scattered = len(reading.traces) > max(0.9 * total, TRIED) and not _shares(case, name)
        senders = case.settings.senders(topic).values()
        if [name] not in ([*each.values()] for each in senders) or (
            _works(reading) and not scattered
        ):
            continue
        # One partition keeps a stream's records together, so that its frames are seen to rise.
        [(fullest, _)] = Counter(partition for partition, _ in reading.entries).most_common(1)
        entries = [entry for partition, entry in reading.entries if partition == fullest]
        few = TopicSample({0: entries[-TRIED:]})
        for (lack, stream), (want, frame) in product(*_ways(case, name, few)):
            changes = of_source(name, **stream, **frame)
            tried = read_topic(changed(case.settings, changes), topic, few)[name]
            if changes and _works(tried) and _is_plausible(tried, frame):
                yield Finding(
                    f"The records of {name!r} {', and '.join(filter(None, [lack, want]))}.", changes
                )
                break


def check_frame_ids(case: Case) -> Iterator[Finding]:
    if strangers := sorted(case.strangers):
        timed = all(record.time_ns for each in case.readings.values() for record in each.records)
        yield Finding(
            f"The frame ids of {listed(strangers)} are text that no other source sends, so their "
            "frames never meet. Each detector must pass on the id that came with the image, or "
            "all must be matched by their capture time.",
            {("alignment", "match"): "time"} if timed else {},
        )


def _shares(case: Case, name: str) -> bool:
    others = (reading for other, reading in case.readings.items() if other != name)
    return any(reading.traces.keys() & case.readings[name].traces.keys() for reading in others)


def _works(reading: SourceSample) -> bool:
    return len(reading.keyed) >= reading.bad.total()


def _is_plausible(reading: SourceSample, way: Way) -> bool:
    traces = reading.traces.values()
    frames = sum(len(trace.records) for trace in traces)
    if not frames or 2 * len(traces) > frames > 1:
        return False
    if way.get("time_from", "").startswith("header:"):
        return all(trace.times is not None and trace.times[0] > WALL for trace in traces)
    if "frame_from" in way:
        # Any header that never repeats, such as a trace's id, would look like a frame's.
        if reading.named and "frame" not in way["frame_from"].lower():
            return False
        steps = np.concatenate([np.diff(trace.positions) for trace in traces])
        rises = not any(trace.reorder > 5 or trace.repeats > len(trace.records) for trace in traces)
        small = all(trace.positions[-1] < 10 * WALL for trace in traces)
        return rises and small and len(steps) > 0 and bool(np.median(steps) <= 30)
    return True


def _ways(
    case: Case, name: str, few: TopicSample
) -> tuple[list[tuple[str, Way]], list[tuple[str, Way]]]:
    """To find the stream, and to find the frame, each with what it says about the records."""
    source = case.settings.sources[name]
    headers = sorted({key for entry in few.all for key, _ in entry.headers} - {REPLAYED, ""})
    streams: list[tuple[str, Way]] = [("", {})]
    if source.stream_from != "auto":
        streams.append((f"have no stream in their {source.stream_from}", {"stream_from": "auto"}))
    for header in [h for h in headers if any(w in h.lower() for w in _STREAM_WORDS)][:HEADERS]:
        streams.append(
            (f"name their stream in the header {header!r}", {"stream_from": f"header:{header}"})
        )
    known = {stream for other, each in case.traces.items() if other != name for stream in each}
    if len(known) <= 1 and source.stream is None:
        lack = "name no stream, so they are taken to be of one camera"
        streams.append((lack, {"stream": min(known, default="camera")}))

    headers = sorted(headers, key=lambda header: "frame" not in header.lower())[:HEADERS]
    frames: list[tuple[str, Way]] = [("", {})]
    timed: Way = {} if case.by_time(name) else {"match": "time"}
    if timed:
        places = {"auto": "their value", "key": "their key"}
        places |= {f"header:{header}": f"the header {header!r}" for header in headers}
        frames += [(f"have their frame id in {at}", {"frame_from": p}) for p, at in places.items()]
        frames.append(("have no frame id, so they must be matched by time", timed))
    lack = "have no frame id, and " if timed else ""
    for header in headers:
        way = {**timed, "time_from": f"header:{header}"}
        frames.append((f"{lack}have their time in the header {header!r}", way))
    want = f"{lack}have no capture time. Kafka's will do only if the detector's delay is steady"
    return streams, [*frames, (want, {**timed, "time_from": "kafka"})]


def check_clocks(case: Case) -> Iterator[Finding]:
    """A time of day meets neither a frame id nor a pipeline's running time."""
    walled = {
        name
        for name, traces in case.traces.items()
        if all(trace.fps and trace.positions[-1] / trace.fps > WALL for trace in traces.values())
    }
    for name in sorted(case.traces.keys() - walled):
        other = next((other for other in sorted(walled) if case.shared(name, other)), None)
        traces = case.traces[name].values()
        if other is None or any(trace.positions[-1] > WALL for trace in traces):
            continue
        about = f"{other!r} is matched by the time of day, but {name!r} by"
        if not case.by_time(name):
            yield Finding(f"{about} frame id, so they never meet.", of_source(name, match="time"))
        elif all(trace.times is not None and trace.times[0] > WALL for trace in traces):
            yield Finding(
                f"{about} its pipeline's running time, so they never meet.",
                of_source(name, time_from="wall"),
            )
