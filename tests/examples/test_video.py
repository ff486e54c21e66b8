"""The example on video, with OpenCV's detectors and a simulated clip."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from tests.examples.test_examples import EXAMPLES

FRAMES, WIDTH, HEIGHT = 70, 320, 240
# The detectors learn the empty scene first.
EMPTY = 30


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Two figures walk across. Only the first passes through the zone."""
    path = tmp_path_factory.mktemp("video") / "clip.avi"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (WIDTH, HEIGHT))
    for frame in range(FRAMES):
        image, x = np.full((HEIGHT, WIDTH, 3), 60, np.uint8), 6 * (frame - EMPTY)
        for y in (90, 180) if frame >= EMPTY else ():
            # Their colour changes, or they would fade into the background while they pass.
            image[y : y + 50, x : x + 24] = 255, 80 * frame % 256, 50 * frame % 256
        video.write(image)
    video.release()
    return path


def run(clip, out, *options):
    command = sys.executable, EXAMPLES / "video.py", clip, "--slow", "knn", "--out", out, *options
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def shown(clip, name, *options):
    """What the example printed of each pane, and the frames that it wrote."""
    ran = run(clip, out := clip.with_name(name), *options)
    assert ran.returncode == 0, ran.stderr
    video = cv2.VideoCapture(str(out))
    return ran.stdout.splitlines()[-4:-1], np.array([video.read()[1] for _ in range(FRAMES)])


@pytest.fixture(scope="module")
def in_process(clip):
    return shown(clip, "in-process.mp4")


def test_it_tracks_both_figures_and_counts_the_one_in_the_zone(in_process):
    lines, frames = in_process
    assert lines[-1] == "fused: 2 tracks, and up to 1 in the zone at once"
    assert frames.shape == (FRAMES, HEIGHT, 3 * WIDTH, 3)


def test_it_draws_the_same_through_kafka(clip, in_process, kafka):
    lines, frames = shown(clip, "kafka.mp4", "--kafka", kafka)
    assert lines == in_process[0]
    np.testing.assert_array_equal(frames, in_process[1])


def test_it_refuses_to_write_over_the_video(clip):
    assert "would replace the video" in run(clip, clip).stderr
