import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco

from streamfuse import StreamfuseError
from streamfuse.core import runs
from streamfuse.core.details import Details, Mask
from streamfuse.core.masks import all_warped, masks_or_faults, outlines_of, warped
from streamfuse.details import (
    bitmap_of_mask,
    checked_mask,
    checked_masks,
    mask_of_bitmap,
    mask_of_polygons,
    moved,
    polygons_of_mask,
)
from streamfuse.shapes.planes import affine
from tests.details.pictures import block, noise, official

seeds = pytest.mark.parametrize("seed", range(8))


@seeds
def test_masks_are_written_and_read_as_by_pycocotools(seed):
    rng = np.random.default_rng(seed)
    bitmaps = [noise(rng) for _ in range(30)]
    bitmaps += [block(700, 20, 900, 30 + seed, (1000, 1500)), np.ones((3, 4), bool)]
    masks = [*map(official, bitmaps)]
    assert [*map(mask_of_bitmap, bitmaps)] == masks
    assert all(map(np.array_equal, map(bitmap_of_mask, masks), bitmaps))
    assert runs.masks_of(runs.edges_of(masks), [mask.size for mask in masks]) == masks


def test_every_form_of_a_segmentation_gives_the_same_mask():
    mask = official(block(1, 1, 3, 2, (3, 4)))
    forms = [
        mask,
        {"size": [3, 4], "counts": mask.counts},
        {"size": [3, 4], "counts": mask.counts.encode()},
        {"size": [3, 4], "counts": [4, 1, 1, 0, 1, 1, 4]},
        [[1, 1, 3, 1, 3, 2, 1, 2]],
        [[(1, 1), (1, 2), (2, 2), (2, 1)], [1, 1, 3, 1, 3, 2, 1, 2]],
        block(1, 1, 3, 2, (3, 4)) * 0.8 + 0.1,
    ]
    assert checked_masks([*forms, None, []], width=4, height=3) == [mask] * len(forms) + [None] * 2


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ({"size": [3, 4], "counts": [5, 5]}, "add up to its 4 by 3"),
        ({"size": [3, 4], "counts": [20, -8]}, "add up"),
        ({"size": [3, 4], "counts": [2**62] * 4 + [12]}, "add up"),
        ({"size": [3, 4], "counts": [2**70]}, "add up"),
        ({"size": [3, 4], "counts": [6.5, 5.5]}, "add up"),
        ({"size": [3, 4]}, "add up"),
        *(({"size": [3, 4], "counts": c}, "add up") for c in ("", "l", "<~", "é", "\ud800")),
        ({"size": [3, 4], "counts": "l" + "P" * 20 + "0"}, "add up"),
        ({"size": [10**6, 10**6], "counts": [10**12]}, "1000000 by 1000000 pixels"),
        ({"size": [-3, -4], "counts": "<"}, "-4 by -3 pixels"),
        ({"size": "big", "counts": "<"}, "height and width"),
        ([[0, 0, 1]], "x, y, x, y"),
        ([[0, 0, 1, np.nan, 2, 2]], "not finite"),
        ([[0, 0, 9000, 1] * 100], "the most is"),
        ([[0, 0, 9000, 0, 9000, 9, 0, 9]] * 100, "the most is"),
        ("mask", "is a str"),
        (np.zeros((2, 3, 4)), "not a bitmap"),
    ],
)
def test_a_bad_mask_is_refused_with_its_cause(segmentation, message):
    with pytest.raises(StreamfuseError, match=message):
        checked_mask(segmentation, width=9000, height=9)


@given(st.text(st.characters(min_codepoint=40, max_codepoint=120), max_size=12))
def test_any_counts_spoil_no_other_mask(counts):
    good = official(block(1, 1, 3, 2, (3, 4)))
    before, edges, after = runs.edges_of([good, Mask((3, 4), counts), good])
    assert before.tolist() == after.tolist() == [4, 5, 7, 8]
    assert edges is None or (np.diff(edges, prepend=0, append=12) >= 0).all()


@seeds
def test_polygons_cover_nearly_the_pixels_that_pycocotools_gives_them(seed):
    rng = np.random.default_rng(seed)
    points = 100 + 80j + rng.uniform(50, 120, 12) * np.exp(2j * np.pi * np.arange(12) / 12)
    polygon = np.column_stack([points.real, points.imag]).ravel().tolist()
    ours = mask_of_polygons([polygon], width=200, height=150)
    theirs = coco.frPyObjects([polygon], 150, 200)
    assert coco.iou([{"size": ours.size, "counts": ours.counts}], theirs, [0]) > 0.995


@seeds
def test_outlines_give_the_mask_back_with_its_holes_filled(seed):
    from scipy.ndimage import binary_fill_holes

    rng = np.random.default_rng(seed)
    for bitmap in (noise(rng) for _ in range(20)):
        polygons, (height, width) = polygons_of_mask(official(bitmap)), bitmap.shape
        back = bitmap_of_mask(mask_of_polygons(polygons, width=width, height=height))
        # Whether a gap between two pixels that touch at a corner closes a hole is left open.
        assert (binary_fill_holes(bitmap, np.ones((3, 3))) <= back).all()
        assert (back <= binary_fill_holes(bitmap)).all()


@seeds
@pytest.mark.parametrize("slant", [0, 1])
def test_a_warped_mask_has_the_pixels_whose_centres_came_from_inside(seed, slant):
    rng = np.random.default_rng(seed)
    for bitmap in (noise(rng) for _ in range(10)):
        matrix = affine(*rng.uniform(0.3, 3, 2), *rng.uniform(-5, 5, 2))
        matrix[:, :2] += slant * rng.normal(0, [[1], [1], [0.003]], (3, 2))
        y, x = np.mgrid[:40, :50] + 0.5
        u, v, w = np.tensordot(np.linalg.inv(matrix), [x, y, np.ones_like(x)], 1)
        at = [
            np.floor(p / w).clip(-1, n).astype(int)
            for p, n in zip((v, u), bitmap.shape, strict=True)
        ]
        expected = np.pad(bitmap, (0, 1))[*at]
        assert warped(official(bitmap), matrix, (40, 50)) == official(expected)


def outcome(work, *given, **options):
    try:
        return work(*given, **options)
    except StreamfuseError as error:
        return str(error)


def outcomes(found):
    return [each if isinstance(each, Mask) else str(each) for each in found]


@seeds
@pytest.mark.parametrize("group", [20, runs.GROUP_RUNS])
def test_a_mask_among_others_is_what_it_is_alone(seed, group, monkeypatch):
    monkeypatch.setattr(runs, "GROUP_RUNS", group)
    rng, size = np.random.default_rng(seed), {"width": 9000, "height": 30}
    masks = [official(noise(rng, (9, 14))) for _ in range(12)]
    bad = Mask((9, 14), masks[0].counts + "3")
    given = [[rng.uniform(-9, 40, (rng.integers(7), 2)) for _ in range(n % 3)] for n in range(12)]
    given += [*masks, *map(bitmap_of_mask, masks), bad, "mask"]
    given += [[[0, 0, 1, np.inf, 2, 2]], [[0, 0, 9000, 1] * 100]]
    given = [given[at] for at in rng.permutation(len(given))]
    alone = [outcome(checked_mask, each, **size) for each in given]
    assert outcomes(masks_or_faults(given, **size)) == alone

    traced = [[ring.ravel().tolist() for ring in rings] for rings in outlines_of(masks)]
    assert traced == [*map(polygons_of_mask, masks)]
    masks.insert(5, bad)
    for matrix in affine(1.7, 0.6, -2, 3), np.array([[1, 0.3, 0], [0, 1, 2], [-0.072, 0, 1]]):
        alone = [outcome(warped, mask, matrix, (20, 30)) for mask in masks]
        assert outcomes(all_warped(masks, matrix, (20, 30))) == alone


@seeds
def test_runs_of_any_length_are_written_as_by_pycocotools_and_read_back(seed):
    rng, size = np.random.default_rng(seed), (1 << 14, 1 << 14)
    edges = [np.cumsum(rng.integers(1, 1 << rng.integers(1, 25, 2 * n))) for n in range(8)]
    masks = runs.masks_of(edges, [size] * len(edges))
    for own, mask, back in zip(edges, masks, runs.edges_of(masks), strict=True):
        counts = np.diff(own, prepend=0, append=size[0] * size[1]).tolist()
        assert (
            coco.frPyObjects({"size": size, "counts": counts}, *size)["counts"].decode()
            == mask.counts
        )
        assert back.tolist() == own.tolist()


def test_details_leave_a_letterbox_with_their_boxes():
    sent = Details.of(
        masks=[official(block(2, 4, 6, 8, (16, 16)))], keypoints=[[(8, 16, 1), (0, 0, 0)]]
    )
    out = moved(sent, affine(2, 2, 0, -16), (128, 96), before=(64, 64))
    assert out.masks == [official(block(16, 16, 48, 48, (96, 128)))]
    assert out.keypoints == [[(16, 16, 1), (0, 0, 0)]]
    assert sent.keypoints[0][0] == (8, 16, 1)


def test_a_mask_of_the_whole_image_stays_when_fractions_become_pixels():
    sent = Details.of(masks=[official(block(2, 4, 6, 8, (16, 16)))], keypoints=[[(0.5, 0.25, 1)]])
    out = moved(sent, affine(640, 480), (640, 480))
    assert out == Details.of(masks=sent.masks, keypoints=[[(320, 120, 1)]])
