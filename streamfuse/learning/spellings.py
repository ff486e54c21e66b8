"""Publishes each label as its stream first had it, whichever source reports it now."""

from dataclasses import replace

import numpy as np

from streamfuse.core.arrays import I32, I64
from streamfuse.core.batch import Batch
from streamfuse.core.state import Streams
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.spaces import SPELLING_BYTES, LabelSpace, short_keys
from streamfuse.learning.vocabulary import HEADER, KEY, SPELLING


def respelt(fused: Batch, groups: Groups, spellings: I32) -> Batch:
    """`spellings` go by group. The result may list several spellings of a label."""
    count, names = groups.frames[-1], {name: at for at, name in enumerate(fused.names)}
    frames, labels = np.arange(len(groups.frames) - 1), groups.label[:count]
    texts, which = np.unique(spellings[:count].view(f"S{SPELLING_BYTES}"), return_inverse=True)
    # One that fills its bytes may have been cut short, so the batch's spelling stands.
    numbers = [
        names.setdefault(text.decode(), len(names)) if len(text) < SPELLING_BYTES else -1
        for text in texts.tolist()
    ]
    of_group = np.repeat(frames, np.diff(groups.frames)) * len(names) + labels
    of_row = np.repeat(frames, np.diff(fused.offsets)) * len(names) + fused.labels
    group = of_group.searchsorted(of_row).clip(max=count - 1)
    spelt = np.array(numbers, np.int32)[which.ravel()[group]]
    spelt = np.where((of_group[group] == of_row) & (spelt >= 0), spelt, fused.labels)
    return replace(fused, labels=spelt, names=tuple(names))


def relabelled(
    fused: Batch, space: LabelSpace, slots: I64, streams: Streams, all_names: bool
) -> Batch:
    """Give boxes the labels of their tracks, which no source of the batch need have listed."""
    keys, labels = fused.columns.pop("track_label"), fused.labels.copy()
    names, [rows] = {name: at for at, name in enumerate(fused.names)}, (keys >= 0).nonzero()
    in_batch = dict(zip(space.short_keys.tolist(), space.names, strict=True)) if all_names else {}
    of_rows = slots[fused.offsets.searchsorted(rows, side="right") - 1].tolist()
    known = {slot: _spellings(streams["vocabulary"][slot]) for slot in set(of_rows)}
    for row, slot, key in zip(rows.tolist(), of_rows, keys[rows].tolist(), strict=True):
        # One that fills its bytes may have been cut short, so the box's own label stands.
        if len(spelt := known[slot].get(key, b"?" * SPELLING_BYTES)) < SPELLING_BYTES:
            labels[row] = names.setdefault(in_batch.get(key) or spelt.decode(), len(names))
    return replace(fused, labels=labels, names=tuple(names))


def _spellings(vocabulary: I32) -> dict[int, bytes]:
    """By short key."""
    texts = vocabulary[:, SPELLING:HEADER].copy().view(f"S{SPELLING_BYTES}")[:, 0]
    return dict(zip(short_keys(vocabulary[:, KEY]).tolist(), texts.tolist(), strict=True))
