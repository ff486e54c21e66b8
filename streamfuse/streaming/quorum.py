"""Whether a stream follows the sources whose ids have jumped. No one source's word is enough.

It follows when they outnumber the sources that go on as before. One that has stopped has no vote.
"""

from math import inf

from streamfuse.streaming.closing import Closing
from streamfuse.streaming.jumps import CONFIRMING, Jump
from streamfuse.streaming.stream import SourceState, Stream

# In seconds: a source has stopped after the first if it owes a frame and was no further than the
# jump; otherwise after `silent_after`, or the second at most, since the stream is dark meanwhile.
SHORTEST_WAIT, LONGEST_WAIT = 1.0, 5.0


def _patience(stream: Stream) -> float:
    return max(min(stream.timing.silent_after, LONGEST_WAIT), stream.timing.timeout)


class Quorum:
    """`pending` has the streams whose vote a later watermark can change, and its time."""

    def __init__(self, closing: Closing) -> None:
        self._closing = closing
        self.pending: dict[Stream, float] = {}

    def winners(self, stream: Stream, now: float, force: bool = False) -> list[int]:
        """The sources to follow, if any. `force` waits for no source that has not spoken."""
        self.pending.pop(stream, None)
        jumps = {source: state.jump for source, state in enumerate(stream.states) if state.jump}
        for source, jump in sorted(jumps.items(), key=lambda pair: pair[1].alone):
            gap = stream.timing.restart_gap * stream.step
            party = [s for s, other in jumps.items() if s == source or jump.agrees_with(other, gap)]
            if not (jump.confirmed or (jump.kind == "ahead" and len(party) > 1)):
                continue
            first, count = jump.solo or (jump.timestamp, 0)
            if count >= CONFIRMING and jump.timestamp - first >= 1000 * _patience(stream):
                jump.deserted = min(jump.deserted, now)
            votes = sum(self._votes(stream, stream.states[s]) for s in party)
            against = sum(
                state.covers and not state.departed and self._stays(stream, other, jump, force)
                for other, state in enumerate(stream.states)
                if other not in party
            )
            if votes > against or not against:
                return party
        return []

    def _votes(self, stream: Stream, state: SourceState) -> bool:
        """A source that is merely late does not pull the stream back while another goes on."""
        assert state.jump
        if state.jump.kind != "behind":
            return True
        lag = stream.closed - state.latest
        newest = max(other.time_ns or 0 for other in stream.states)
        # No camera takes more than a frame a millisecond.
        older = state.time_ns is not None and newest - state.time_ns >= 1_000_000 * lag
        return not (stream.has_matched(state) or (older and not stream.phases))

    def _stays(self, stream: Stream, source: int, jump: Jump, force: bool) -> bool:
        state, source_timing = stream.states[source], stream.source_timing[source]
        patience = _patience(stream)
        if source in jump.peers or (jump.alone and not state.silent):
            # Timed by the jump's own records, or a pause of the whole camera would count.
            if (until := max(jump.deserted, state.advanced + patience)) == inf:
                return True
        elif state.silent:
            until = jump.since
        else:
            prompt = (
                state.latest <= jump.origin
                and source_timing.stride == 1
                and source_timing.silence != "empty"
            )
            wait = min(max(stream.timing.timeout, SHORTEST_WAIT), patience) if prompt else patience
            until = max(state.advanced + wait, jump.since + stream.timing.timeout)
        if force or self._closing.watermark(state, source) >= until:
            return False
        self.pending[stream] = min(until, self.pending.get(stream, inf))
        return True
