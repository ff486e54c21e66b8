"""The default method against tuned WBF: as split, swapped, and with each source left out."""

from benchmarks.splits import fitted, read_split, row, scored, without
from benchmarks.tuned_wbf import TunedWbf
from streamfuse import Fuser, Source
from streamfuse.evaluation import evaluate
from streamfuse.offline import fuse_tables


class QuicklyTunedWbf(TunedWbf):
    """Tunes with our `wbf`, which differs from the package only on a source's duplicates."""

    def fuse(self, frames, tables, options=None):
        if options is None:
            return super().fuse(frames, tables)
        scaled = {name: self._scaled(name, t, options["calibrated"]) for name, t in tables.items()}
        sources = {name: Source(weight=options["weight", name], scores="unit") for name in tables}
        return fuse_tables(
            Fuser(sources=sources, method="wbf", iou=options["iou"], weights="fixed"),
            frames,
            scaled,
        ).table


def peer_scores(labelled, unseen):
    """Tuned WBF as ensemble-boxes computes it, and with one box a source."""
    peer, (frames, tables, truth) = QuicklyTunedWbf(*labelled), unseen
    return [evaluate(truth, peer.fuse(frames, tables, each)) for each in (None, peer.options)]


def report(folder):
    print("  default; tuned WBF from ensemble-boxes; tuned WBF with one box a source")
    for name, one, other in ("as split", "fit", "test"), ("swapped", "test", "fit"):
        labelled, unseen = read_split(folder / one), read_split(folder / other)
        row(name, scored(fitted(folder / one), unseen), *peer_scores(labelled, unseen))
    # WBF is tuned anew for each subset, while the model stays as it is.
    for source in unseen[1]:
        labelled, rest = (without(read_split(folder / split), source) for split in ("fit", "test"))
        row(f"without {source}", scored(fitted(folder / "fit"), rest), *peer_scores(labelled, rest))
