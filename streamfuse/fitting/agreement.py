"""Records how the sources agree while they are healthy. It needs no truth."""

from collections.abc import Mapping

import numpy as np

from streamfuse.consensus.health import backed_shares, mean_confidence
from streamfuse.consensus.ledger import EVIDENCE
from streamfuse.consensus.probes import SPENT, fresh_probes, reports_of, tally_probes
from streamfuse.core.batch import Frames, Table
from streamfuse.fuser import Fuser
from streamfuse.model.format import Agreement
from streamfuse.offline import batches


def usual_agreement(
    fuser: Fuser, frames: Frames, tables: Mapping[str, Table]
) -> dict[str, Agreement]:
    """For each source that has enough boxes. `fuser` holds the model's curves, and is used up."""
    count = len(fuser.sources)
    sums = np.zeros((count, count, EVIDENCE + 1))
    for span, batch in batches(fuser.sources, len(frames), tables):
        streams = [frames.streams[stream] for stream in frames.stream[span].tolist()]
        seen = fuser.observe(batch, streams, all_names=True)
        # Each frame is tallied as a stream's first, so that none is skipped.
        counts, held = fresh_probes(count)
        state = np.stack([counts] * len(span)), np.stack([held] * len(span))
        lists, left_out = batch.by_frame["list"], seen.space.lookup.left_out
        sent = batch.scores, batch.boxes, batch.offsets, lists, left_out
        reports = reports_of(sent, np.ones(count), np.ones(len(span), np.int64))
        tallies, *_ = tally_probes(seen.judged, reports, span - span[0], *state)
        sums[..., :EVIDENCE] += tallies.sum(axis=0)
    sums[..., EVIDENCE] = sums[..., SPENT]
    shares, confidence = backed_shares(sums).round(4), mean_confidence(sums).round(4)
    return {
        name: Agreement(
            backed={
                other: share
                for other, share in zip(fuser.sources, shares[source].tolist(), strict=True)
                if other != name and not np.isnan(share)
            },
            confidence=float(confidence[source]),
            graded=bool(np.ptp(tables[name].scores)),
        )
        for source, name in enumerate(fuser.sources)
        if not np.isnan(confidence[source])
    }
