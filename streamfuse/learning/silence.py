"""Works out, for each box of a frame, how far each other source's silence counts against it."""

from streamfuse.core.arrays import F32, F64, Bools
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import step
from streamfuse.learning import ground, persistence
from streamfuse.learning.ground import ABROAD, BOXES
from streamfuse.learning.partners import SURE
from streamfuse.learning.persistence import Following, Held
from streamfuse.learning.rescaling import is_rescaled
from streamfuse.learning.strangers import KNOWN

# A source comes to have a region of its own between these shares of its boxes on nobody's ground.
OWN_REGION, LATEST_BOXES = (0.15, 0.4), 300.0
# Until then such a box keeps only this share of its confidence above a half.
KEPT = 0.25


@step
def weigh_silence(
    groups: Groups,
    frame: int,
    by_label: F32,
    say: F64,
    grounds: F64,
    beyond: F64,
    held: Held,
    following: Following,
    records: F64,
    strangers: Bools,
    opening: bool,
    teaches: bool,
) -> None:
    """Fill in `earned`. `by_label` goes by group of the frame and source; `beyond` is scratch.

    The `opening` stills of a data set are too few to tell the grounds, so sources that declare
    their labels are taken to see everywhere.
    """
    ground.earn_beyond(grounds, beyond)
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        knows = by_label[group - groups.frames[frame]]
        for row in range(groups.starts[group], groups.starts[group + 1]):
            box, source = groups.shape.at(groups.boxes, row), groups.source[row]
            reach, peers, common = ground.reach_of(box, ground.MARGIN), 0, False
            for other in range(len(say)):
                holds, earned = ground.covers(grounds, other, reach, beyond)
                if strangers[source] | strangers[other]:
                    holds, earned = False, 0.0
                same_view = is_rescaled(grounds, source) | is_rescaled(grounds, other)
                groups.earned[row, other] = knows[other] * (1.0 if same_view else earned)
                peer = other != source and say[other] > 0 and knows[other] > 0
                peers, common = peers + peer, common | (peer & holds)
            confidence = groups.values[row, CONFIDENCE]
            sure = confidence >= SURE
            stayed = sure and persistence.succeeds(held, following, source, box, row)
            if teaches and peers and sure:
                _count_abroad(grounds, source, not common)
                if not (common and records[source, KNOWN]):
                    persistence.offer_alone(following, source, box)
            if peers and not common:
                doubt = 0.0 if stayed else max(persistence.doubt(held, source), 1.0 * opening)
                doubt = max(doubt, min(_caution(grounds, source, confidence) / peers, 1.0))
                for other in range(len(say)):
                    groups.earned[row, other] = max(groups.earned[row, other], knows[other] * doubt)


@step
def _count_abroad(grounds: F64, source: int, abroad: bool) -> None:
    count = grounds[source, BOXES] = min(grounds[source, BOXES] + 1, LATEST_BOXES)
    grounds[source, ABROAD] += (abroad - grounds[source, ABROAD]) / count


@step
def _caution(grounds: F64, source: int, confidence: float) -> float:
    """The weight of all the others' silence against a box that is on none's ground.

    If its source mostly sees what they do, the box is more often false. So it ranks below the
    confirmed ones, though a score above a half stays above a half.
    """
    if confidence <= 0.5:
        caution = 8 * (0.5 - confidence)
    else:
        caution = confidence / (0.5 + KEPT * (confidence - 0.5)) - 1
    by_chance = (OWN_REGION[1] - grounds[source, ABROAD]) / (OWN_REGION[1] - OWN_REGION[0])
    return float(caution * min(max(by_chance, 0.0), 1.0))
