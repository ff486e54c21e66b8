import numpy as np
from msgspec.structs import replace

from streamfuse import Detections, Fuser, Source
from tests.fitting.models import walk_model
from tests.fusion.scenes import scene, walk


def test_a_source_fades_into_a_missing_one_as_its_weight_falls():
    frame = walk(0).frame(0) | {"b": scene(5).frame(0)["b"]}
    missing = Fuser(walk_model()).fuse(frame | {"b": None})
    gaps = []
    for weight in 0.3, 0.01, 1e-4:
        fused = Fuser(walk_model(), sources={"b": Source(weight=weight)}).fuse(frame)
        lone = (fused.members[:, [0, 2]] < 0).all(axis=1)
        assert fused.quality[lone].max() <= weight
        gaps.append(np.abs(np.sort(fused.quality[~lone]) - np.sort(missing.quality)).max())
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < 1e-2


def test_members_that_scatter_give_a_lower_quality():
    def quality(shift):
        boxes = {name: [[k * shift, 0, k * shift + 80, 80]] for k, name in enumerate("abc")}
        frame = {name: Detections(box, [0.8], ["car"]) for name, box in boxes.items()}
        scoring = replace(walk_model().methods["evidence"], scorer={"scatter": (0.0, -1.0)})
        return Fuser(replace(walk_model(), methods={"evidence": scoring})).fuse(frame).quality[0]

    assert quality(6) < quality(1)
