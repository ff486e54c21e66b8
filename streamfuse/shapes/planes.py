"""Homographies, and the part of a plane that a camera sees."""

import numpy as np
from numpy.typing import ArrayLike

from streamfuse.core.arrays import F64
from streamfuse.core.errors import InputError

Size = tuple[int, int]


def fit_homography(pairs: ArrayLike) -> F64:
    """The least-squares map from the first two columns to the last two (Hartley's method)."""
    points = np.array(pairs, np.float64)
    if len(points) < 4:
        raise InputError(f"points has {len(points)} pairs; a homography needs four or more")
    before, after = _centring(points[:, :2]), _centring(points[:, 2:])
    given = np.c_[points[:, :2], np.ones(len(points))] @ before.T
    wanted = np.c_[points[:, 2:], np.ones(len(points))] @ after.T
    zeros = np.zeros_like(given)
    equations = np.block(
        [[given, zeros, -wanted[:, :1] * given], [zeros, given, -wanted[:, 1:2] * given]]
    )
    _, singular, solutions = np.linalg.svd(equations)
    fitted = solutions[-1].reshape(3, 3)
    if singular[7] < 1e-6 * singular[0] or np.linalg.cond(fitted) > 1e6:
        raise InputError("points lie on a line; four of them must have no three in a row")
    if len(set(np.sign(given @ fitted[2]).tolist())) > 1:
        raise InputError("points fold the plane over; are two of the pairs mixed up?")
    matrix: F64 = np.linalg.inv(after) @ fitted @ before
    return matrix


def _centring(points: F64) -> F64:
    centre = points.mean(axis=0)
    scale = 1 / (np.linalg.norm(points - centre, axis=1).mean() or 1)
    return affine(scale, scale, *(-scale * centre))


def affine(across: float, down: float, right: float = 0, lower: float = 0) -> F64:
    return np.array([[across, 0, right], [0, down, lower], [0, 0, 1]], np.float64)


def image_sides(homography: F64, size: Size, margin: float) -> F64:
    """Where the homography puts an image, less a share of its height at the bottom, as lines.

    The middle of the bottom edge is taken to be in front of the camera.
    """
    width, height = size
    u, v, w = np.linalg.inv(homography * np.sign(homography[2] @ (width / 2, height, 1)))
    return np.array([u, width * w - u, v, (1 - margin) * height * w - v])


def polygon_sides(corners: ArrayLike) -> F64:
    """The lines of a convex polygon, facing inward whichever way its corners run."""
    points = np.array(corners, np.float64).reshape(-1, 2)
    points = np.c_[points, np.ones(len(points))]
    sides = np.cross(points, np.roll(points, -1, axis=0))
    sides = sides * np.sign((sides @ points.T).sum())
    reach = sides @ points.T
    if len(points) < 3 or not reach.max() > 0 or reach.min() < -1e-9 * reach.max():
        raise InputError("area must be three or more corners of a convex polygon, in order")
    return np.asarray(sides, np.float64)
