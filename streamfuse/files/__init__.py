"""Data set files in and out: COCO, MOTChallenge, KITTI, VOC, DOTA and YOLO. See docs/files.md."""

from streamfuse.files.contents import Image, Progress
from streamfuse.files.dataset import Dataset
from streamfuse.files.loader import load
from streamfuse.files.writer import check_labels, check_output, write, write_labels

__all__ = [
    "Dataset",
    "Image",
    "Progress",
    "check_labels",
    "check_output",
    "load",
    "write",
    "write_labels",
]
