"""A stable sort by several keys that allocates nothing, for the many small lists of a batch."""

from streamfuse.core.arrays import F64, I64
from streamfuse.jit.kernel import step

RUN = 8
FEW = 256


@step
def _before(keys: F64, a: int, b: int) -> bool:
    for column in range(keys.shape[1]):
        if keys[a, column] != keys[b, column]:
            return bool(keys[a, column] < keys[b, column])
    return False


@step
def sort_rows(keys: F64, hints: F64, count: int, order: I64, spare: I64) -> None:
    """Fill `order` with the first `count` rows of `keys`, lowest first. Ties keep their order.

    `hints` has a number, not NaN, for each row, and is the same for tied rows. The closer its
    order is to theirs, the quicker the sort.
    """
    if count > FEW:
        _merge_sort(keys, count, order, spare)
        return
    falls = False
    for row in range(count):
        order[row] = spare[row] = row
    for row in range(1, count):
        falls |= hints[row] < hints[row - 1]
    # Counting takes no branches, which a processor would guess wrong half of the time.
    for row in range(count * falls):
        lower, hint = 0, hints[row]
        for other in range(count):
            lower += hints[other] < hint
        order[spare[lower]] = row
        spare[lower] += 1
    for placed in range(1, count):
        row, at = order[placed], placed
        while at and _before(keys, row, order[at - 1]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = row


@step
def _merge_sort(keys: F64, count: int, order: I64, spare: I64) -> None:
    for row in range(count):
        at = row
        while at % RUN and _before(keys, row, order[at - 1]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = row
    width = RUN
    while width < count:
        start = 0
        while start + width < count:
            right, stop = start + width, min(start + 2 * width, count)
            if _before(keys, order[right], order[right - 1]):
                for left in range(width):
                    spare[left] = order[start + left]
                left, at = 0, start
                while left < width:
                    if right < stop and _before(keys, order[right], spare[left]):
                        order[at] = order[right]
                        right += 1
                    else:
                        order[at] = spare[left]
                        left += 1
                    at += 1
            start = stop
        width *= 2
