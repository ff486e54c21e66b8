"""The last check of inputs that have been lined up: a misreading shows in how their boxes meet."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.core.labels import as_id, folded
from streamfuse.files import boxes
from streamfuse.files.contents import Image, Input, examples
from streamfuse.files.overlaps import Sample, frames_to_sample, ious, pairs, sample
from streamfuse.files.shaping import IN_IMAGE, held
from streamfuse.shapes.units import REACH

# Boxes that overlap so much do not do so by chance. Even padded boxes overlap by the second.
_CLOSE, _LOOSE = 0.7, 0.25
# The fewest boxes on which an input is refused, and the fewest that show what one label means.
_LEAST, _ENOUGH = 3, 10
# So many boxes do not all miss the truth by bad luck.
_MANY = 100
_MOST_SHOWN = 24
# Each source is held against so many of those before it.
_PEERS = 3


class Side(NamedTuple):
    """An input, with its boxes as the data set has them."""

    given: Input
    table: Table


def check(
    sides: Sequence[Side], images: Sequence[Image], frames: Frames, warnings: list[str]
) -> None:
    """Stop if a source would fit the truth, or without one its peers, under another reading."""
    truth = [side for side in sides if side.given.role == "truth"]
    sources = [side for side in sides if side.given.role == "source"]
    astray = []
    for at, one in enumerate(sources):
        for other in truth or sources[: min(at, _PEERS)]:
            if len(one.table) and len(other.table):
                found = pairs(one.table, other.table)
                _check_images(one, other, images)
                _check_forms(one, other, found.samples, images)
                _check_frames(one, other, frames)
                _check_labels(one, other, found.one, found.other)
                if not truth:
                    _check_labels(other, one, found.other, found.one)
                elif _is_astray(one, other, *found.samples):
                    astray.append(one.given)
        _compare_labels(one, (truth or sides)[0], warnings)
    for given in astray:
        problem = f"{given.title} has hardly any box that lies on one of {truth[0].given.title}"
        # One such source among others is what fitting is there to find.
        if len(astray) == len(sources) and not any(each.format for each in astray):
            advice = "check its image ids, its units and the order of its columns"
            raise InputError(f"{problem}; {advice}, or give {_as_it_is(given)} if they are right")
        warnings.append(problem)


def _is_astray(one: Side, truth: Side, ours: Sample, theirs: Sample) -> bool:
    possible = min(ours.size, theirs.size)
    many = min(len(side.given.contents.table) for side in (one, truth)) >= _MANY
    usual, loose = (_hits(ours.boxes, theirs.boxes, least) for least in (0.5, _LOOSE))
    return many and possible >= _LEAST and usual < possible / 20 and loose <= possible / 2


def _compare_labels(one: Side, standard: Side, warnings: list[str]) -> None:
    """Speak up when a source uses labels that the truth, the frames or its peers do not know."""
    given, other = one.given, standard.given
    table, known = (
        one.table.renamed(given.options.aliases),
        standard.table.renamed(other.options.aliases).names,
    )
    used = [table.names[at] for at in np.flatnonzero(np.bincount(table.labels))]
    shared = set(map(folded, known))
    strange = sorted({label for label in used if folded(label) not in shared})
    if not strange or not known:
        return
    if len(strange) == len(set(used)):
        problem = (
            f"{given.title} shares no label with {other.title}: it has {examples(strange)}, "
            f"and the other has {examples(sorted(known))}; --alias gives them one name"
        )
        if other.role != "source":
            raise InputError(problem)
        warnings.append(problem)
    elif other.role != "source":
        warnings.append(f"{given.title} has labels that {other.title} lacks: {examples(strange)}")


def _hits(one: F64, other: F64, least: float = _CLOSE) -> int:
    return int(np.count_nonzero(ious(one, other).max(axis=1) >= least))


def _is_far_better(rival: int, hits: int, possible: int) -> bool:
    return rival >= max(2 * hits, possible / 5, min(possible, _LEAST), 1)


def _check_forms(
    one: Side, other: Side, samples: tuple[Sample, Sample], images: Sequence[Image]
) -> None:
    """The four numbers of either's boxes may mean something else, or be of another image size."""
    possible, hits = min(each.size for each in samples), _hits(samples[0].boxes, samples[1].boxes)
    if 2 * hits > possible or held(one.table.boxes) not in IN_IMAGE:
        return
    for (side, second), (ours, theirs) in ((one, other), samples), ((other, one), samples[::-1]):
        given, frames = side.given, side.table.frames[ours.rows[:, 0]].tolist()
        sizes = np.tile([images[at].size or (1, 1) for at in frames], 2).reshape(-1, 1, 4)
        was_scaled = given.contents.normalised and (ours.boxes > REACH).any()
        unit = sizes if was_scaled else 1
        problem = f"{given.title} has boxes that lie on those of {second.given.title} only if"
        escape = f", or {_as_it_is(given)} if they are right as they are" * (not given.format)
        # Columns that the user has named are doubted only on far more evidence.
        least = max(2 * hits, _ENOUGH)
        for format, rival in _rival_forms(given, ours.boxes / unit, ours.scores):
            found = _hits(rival * unit, theirs.boxes)
            if _is_far_better(found, least if given.format else hits, possible):
                option = f"--format {given.name}={format}"
                raise InputError(f"{problem} they are read otherwise; give {option}{escape}")
        # A recording may be on its way to a service whose settings scale it.
        settled = any(x.format or x.contents.format == "messages" for x in (given, second.given))
        for own in () if settled or side is other else (ours.boxes, ours.boxes * sizes):
            found = _hits(_scaled_onto(own, theirs.boxes), theirs.boxes)
            if _is_far_better(found, least, possible):
                advice = "state both sizes, as `geometry.size` in --config or by --frames"
                raise InputError(f"{problem} they are scaled; {advice}{escape}")


def _as_it_is(given: Input) -> str:
    return f"--format {given.name}={given.contents.reader or given.contents.format}"


def _scaled_onto(one: F64, other: F64) -> F64:
    """By the factors of x and y that most often take one of its boxes to one of the other's."""
    with np.errstate(all="ignore"):
        ratios = np.log(other[:, None] / one[:, :_ENOUGH, None]).reshape(-1, 2, 2)
        ratios = ratios[(abs(ratios[:, 0] - ratios[:, 1]) < 0.1).all(axis=1), 1]
    if not len(ratios):
        return one
    bins, counts = np.unique(np.round(20 * ratios), axis=0, return_counts=True)
    near = (abs(20 * ratios - bins[counts.argmax()]) < 1).all(axis=1)
    return np.asarray(one * np.tile(np.exp(np.median(ratios[near], axis=0)), 2))


def _rival_forms(given: Input, edges: F64, scores: F64) -> Iterator[tuple[str, F64]]:
    own = given.contents.form
    said = tuple(given.format.lower().replace(" ", "").split(",")) if given.format else own
    if not own or not said or (given.format and len(said) <= len(own)):
        return
    # As they stand in the file, which need not be in the order of `own`.
    own = tuple(name for name in said if name in own) if {*own} <= {*said} else own
    numbers = boxes.as_written(edges, own)
    # Among a few boxes, one of the rarer orders would fit by chance.
    for form in boxes.FORMS[: 4 if np.isfinite(scores).sum() < _ENOUGH else None]:
        renamed = dict(zip(own, form, strict=True))
        yield ",".join(renamed.get(name, name) for name in said), boxes.corners(numbers, form)
    if given.contents.format == "yolo" and given.role == "source" and not given.format:
        later = np.concatenate([numbers[..., 1:], scores[..., None]], axis=-1)
        for form in boxes.FORMS:
            yield ",".join(("class", "score", *form)), boxes.corners(later, form)


def _check_images(one: Side, other: Side, images: Sequence[Image]) -> None:
    """The ids of a COCO results list may be the numbers in the images' file names."""
    contents = one.given.contents
    if contents.format != "coco" or one.given.format or contents.images[0].name:
        return
    by_number = {image.name.lstrip("0") or "0": at for at, image in enumerate(images) if image.name}
    frames = frames_to_sample(one.table)
    meant = np.array([by_number.get(str(images[at].id), -1) for at in frames.tolist()])
    if (meant == frames).all() or (meant < 0).all():
        return
    ours, theirs, rival = (
        sample(one.table, frames),
        *(sample(other.table, x) for x in (frames, meant)),
    )
    hits, possible = _hits(ours.boxes, theirs.boxes), min(ours.size, rival.size)
    if _is_far_better(_hits(ours.boxes, rival.boxes), hits, possible):
        option = f"--format {one.given.name}="
        raise InputError(
            f"{one.given.title} has boxes that lie on those of {other.given.title} only if its "
            f"image ids are the numbers in the files' names; give {option}ultralytics, or "
            f"{option}coco if they are ids"
        )


def _check_frames(one: Side, other: Side, frames: Frames) -> None:
    """One may count a video's frames from 0, and the other from 1."""
    if not all(frames.video) or one.given.format or other.given.format:
        return
    starts = [_first_frame(side, frames) for side in (one, other)]
    if sorted(starts) != [0, 1]:
        return
    shift = 1 if starts[0] == 0 else -1
    at: I64 = frames_to_sample(one.table)
    ours = sample(one.table, at).boxes
    now, shifted = (
        ious(ours, sample(other.table, x).boxes).max(axis=1).sum(axis=1) for x in (at, at + shift)
    )
    better, worse = (shifted > now).sum(), (shifted < now).sum()
    # By more than two standard deviations of chance.
    if better - worse >= max(2 * (better + worse) ** 0.5, _LEAST):
        side, by = (one, shift) if one.given.contents.images[0].stream else (other, -shift)
        option = _as_it_is(side.given)
        raise InputError(
            f"{one.given.title} seems to count frames from {int(shift < 0)}, and "
            f"{other.given.title} from {int(shift > 0)}; give {option}{by:+}, or {option} if "
            "their numbers agree"
        )


def _first_frame(side: Side, frames: Frames) -> int:
    own = side.given.contents.images
    if own[0].stream is None:
        return int(frames.ids[side.table.frames].min())
    return min(image.frame for image in own)


def _check_labels(one: Side, other: Side, rows: I64, their_rows: I64) -> None:
    """Its labels may stand, one for one, for other labels of the boxes that it lies on."""
    given, names = one.given, one.table.names
    aliases, of_peer = given.options.aliases, other.given.role == "source"
    # An alias from a label to itself is how the user says that a source's labels are meant.
    if any(x == y for each in (given, other.given) for x, y in each.options.aliases.items()):
        return
    theirs = other.table.renamed(other.given.options.aliases)
    each = replace(one.table, labels=np.arange(len(names))).renamed(aliases)
    meant = [each.names[at] for at in each.labels.tolist()]
    # A region that is ignored for several labels stands for none of them.
    counted = ~theirs.ignored[their_rows]
    counts = np.zeros((len(names), len(theirs.names)), np.int64)
    np.add.at(counts, (one.table.labels[rows[counted]], theirs.labels[their_rows[counted]]), 1)
    totals = counts.sum(axis=1)
    moved = {
        at: theirs.names[to]
        for at, to in _one_for_one(counts, strictly=of_peer).items()
        if folded(meant[at]) != folded(theirs.names[to])
        # What an alias says is meant, but a list of names may be the wrong one.
        and (meant[at] == names[at] or as_id(names[at]) in given.options.names)
    }
    if of_peer and len(moved) == 1:
        # One label on another is what a specialist gives, unless it is only a number or assumed.
        label = meant[min(moved)]
        if label not in theirs.names or not (given.contents.unlabelled or as_id(label) is not None):
            return
    sure = [at for at in moved if totals[at] >= _ENOUGH]
    swapped = {folded(meant[at]) for at in sure} & {folded(moved[at]) for at in sure}
    count = int(totals[[*moved]].sum())
    # By boxes, or by labels: one that is common, such as `person`, may keep its number.
    shown = np.count_nonzero(totals[[*moved]] >= _LEAST)
    mostly = 2 * count > totals.sum() or 2 * shown > max(np.sum(totals >= _LEAST), 2)
    if count < _LEAST or not (mostly or len(swapped) > 1):
        return
    order = sorted(moved, key=lambda at: -totals[at])
    options = [_alias(given, names[at], moved[at]) for at in order[:_MOST_SHOWN]]
    options += [f"and {len(order) - _MOST_SHOWN} more"] * (len(order) > _MOST_SHOWN)
    ultralytics = f" or --format {given.name}=ultralytics" * (given.contents.format == "coco")
    raise InputError(
        f"{given.title} has boxes that lie on those of {other.given.title}, but under other "
        f"labels. This would fit: {' '.join(options)}. If a source numbers its classes otherwise, "
        f"give it --names {given.name}=FILE{ultralytics}. If it is meant, give "
        + _alias(given, meant[order[0]], meant[order[0]])
    )


def _one_for_one(counts: I64, strictly: bool) -> dict[int, int]:
    """For each row, the column that has most of it, unless other rows have that column too.

    Several labels on one are finer kinds of it, as `helmet` and `no-helmet` are of `person`.
    """
    totals, best = counts.sum(axis=1), counts.argmax(axis=1)
    clear = (totals > 0) & (counts.max(axis=1) >= 0.7 * totals)
    claims = np.bincount(best, totals * clear)[best]
    rows = np.flatnonzero(clear & (totals >= claims * (1 if strictly else 0.8)))
    return dict(zip(rows.tolist(), best[rows].tolist(), strict=True))


def _alias(given: Input, label: str, meant: str) -> str:
    return f"--alias {shlex.quote(f'{given.name}={label}={meant}')}"
