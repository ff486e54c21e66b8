"""Plain decimals to and from text, compiled. Importing this loads numba.

Up to 15 digits and a power of ten are both exact floats, so their quotient is the float that
`float` reads. Each kernel gives up at anything else, and its caller takes the general way.
"""

import numpy as np
from numpy.typing import NDArray

from streamfuse.arrays import F64
from streamfuse.kernel import kernel

_POWERS = 10.0 ** np.arange(23)
_ZERO, _NINE, _POINT, _MINUS, _COMMA, _NEWLINE = b"09.-,\n"
_LONGEST = len(_POWERS) + len("-.,")


@kernel
def parse(text: NDArray[np.uint8], delimiter: int, width: int, values: F64) -> int:
    """Fill `values` with the first columns of lines of `width` numbers. Their count, or -1."""
    row = column = number = digits = decimals = point = minus = 0
    for at in range(len(text) + 1):
        byte = int(text[at]) if at < len(text) else _NEWLINE
        if _ZERO <= byte <= _NINE:
            number, digits, decimals = 10 * number + byte - _ZERO, digits + 1, decimals + point
        elif byte == _POINT and not point:
            point = 1
        elif byte == _MINUS and not digits + point + minus:
            minus = 1
        elif byte != _NEWLINE or column + digits + point + minus:
            ending = _NEWLINE if column == width - 1 else delimiter
            if byte != ending or not 0 < digits <= 15 or row == len(values):
                return -1
            if column < values.shape[1]:
                values[row, column] = number / _POWERS[decimals] * (1 - 2 * minus)
            row, column = (row + 1, 0) if byte == _NEWLINE else (row, column + 1)
            number = digits = decimals = point = minus = 0
    return row


@kernel
def spell(columns: F64) -> NDArray[np.uint8]:
    """A line for each row, with commas. Empty if a fraction has over nine significant digits."""
    # It is filled from the end, since a number's last digit is the first to be known.
    text = np.empty(columns.size * _LONGEST, np.uint8)
    values = columns.T
    at, ten = len(text), np.uint64(10)
    for row in range(len(values) - 1, -1, -1):
        for column in range(values.shape[1] - 1, -1, -1):
            size, decimals = abs(values[row, column]), 0
            if size != np.rint(size):
                while size * _POWERS[decimals] < 1e8 and decimals < len(_POWERS) - 1:
                    decimals += 1
            scaled = np.rint(size * _POWERS[decimals])
            if not (scaled < 1e15 and scaled / _POWERS[decimals] == size):
                return text[:0]
            number = np.uint64(scaled)
            while decimals and not number % ten:
                number, decimals = number // ten, decimals - 1
            at -= 1
            text[at] = _NEWLINE if column == values.shape[1] - 1 else _COMMA
            while number or decimals >= 0:
                at, decimals = at - 1, decimals - 1
                text[at], number = np.uint64(_ZERO) + number % ten, number // ten
                if not decimals:
                    at -= 1
                    text[at] = _POINT
            if values[row, column] < 0:
                at -= 1
                text[at] = _MINUS
    return text[at:]
