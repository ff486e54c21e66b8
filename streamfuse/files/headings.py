"""The names of columns: ours, and what people's headers call them."""

import re
from collections import Counter
from collections.abc import Sequence

from streamfuse.files.boxes import FORMS, QUADRILATERAL

SKIPPED = "_"
NAMES = frozenset(
    {"frame", "id", "image", "class", "score", "difficult", SKIPPED, *QUADRILATERAL}.union(*FORMS)
)

# For each column, the words that mean only it, the most telling first.
_WORDS = {
    "frame": "frame frameid framenumber frameno frameindex frameidx",
    "id": "trackid trackerid objectid targetid",
    "image": "filename file imagename imagepath image imageid path img",
    "class": "classname categoryname labelname name class label category cls classid categoryid",
    "score": "score conf confidence probability prob scores",
    "difficult": "difficult iscrowd isgroupof",
    "left": "left bbleft bboxleft x1 xmin xtl",
    "top": "top bbtop bboxtop y1 ymin ytl",
    "right": "right x2 xmax xbr",
    "bottom": "bottom y2 ymax ybr",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "width": "width bbwidth bboxwidth w",
    "height": "height bbheight bboxheight h",
}
_MEANINGS = {word: column for column, words in _WORDS.items() for word in words.split()}
_RANK = {word: at for at, word in enumerate(_MEANINGS)}
# Words that fit several columns, and so name none.
_LOOSE = {"x": ("left", "cx"), "y": ("top", "cy"), "id": ("id", "image", "class")}
_OF_NO_USE = re.compile(r"|index|area|visibility|source|is(occluded|truncated|depiction|inside)")


def words_of(fields: Sequence[str]) -> list[str]:
    """A line's fields as plain words, if it is a header."""
    words = [re.sub(r"[^a-z0-9]", "", field.lower()) for field in fields]
    return words if sum(word in _MEANINGS or word in _LOOSE for word in words) >= 4 else []


def misplaced(words: Sequence[str], columns: Sequence[str]) -> int | None:
    """The first position at which a header contradicts the columns."""
    for at, (word, column) in enumerate(zip(words, columns, strict=False)):
        fitting = _LOOSE.get(word) or (_MEANINGS.get(word, column),)
        # MOTChallenge has a position in the world where other files have a class.
        if column in _WORDS and column not in fitting and not (word in _LOOSE and at > 6):
            return at
    return None


def columns_of(words: Sequence[str]) -> list[str | None]:
    """What a header names. None stands for a word that settles nothing."""
    known = sorted(set(words) & _RANK.keys(), key=_RANK.__getitem__, reverse=True)
    chosen = {_MEANINGS[word]: word for word in known}
    if "frame" in chosen:
        chosen.setdefault("id", "id")
    if {"right", "bottom"} <= chosen.keys():
        # Beside corners, a width and a height add nothing, and are often the image's.
        chosen = {key: word for key, word in chosen.items() if key not in ("width", "height")}
    meant = {word: column for column, word in chosen.items()}
    # A class may have a name and a number, but of two scores or widths only one is meant.
    given = Counter(_MEANINGS.get(word) for word in words)
    twice = {column for column in ("score", "width", "height") if given[column] > 1} & {*chosen}
    spare = {w: SKIPPED for w in words if w in _MEANINGS or _OF_NO_USE.fullmatch(w)}
    return [None if _MEANINGS.get(w) in twice else (spare | meant).get(w) for w in words]
