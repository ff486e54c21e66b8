"""Messages that a team made up: the advice has paths that read them."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from streamfuse.tools.doctor.proposal import propose
from tests.doctor.sites import Detector, Site, following, said, share_whole


def nested(boxes, scores, labels, stream, frame, time_ns, width, height, **_):
    found = [
        {"bbox": [x, y, x2 - x, y2 - y], "conf": score, "class_id": 0, "class": {"name": label}}
        for (x, y, x2, y2), score, label in zip(boxes, scores, labels, strict=True)
    ]
    about = {"camera": {"vendor": "acme", "id": stream}, "frameNumber": frame, "latency_ms": 12}
    image = {"captured_at": time_ns // 10**6, "width": width, "height": height}
    zones = [{"name": "door", "rect": [0, 0, 50, 50]}]
    return about | {"image": image, "zones": zones, "result": {"items": found}}


def centred(boxes, scores, labels, stream, frame, time_ns, **_):
    found = [
        {"x": (x + x2) / 2, "y": (y + y2) / 2, "w": x2 - x, "h": y2 - y, "prob": p, "type": label}
        for (x, y, x2, y2), p, label in zip(boxes, scores, labels, strict=True)
    ]
    time = datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat()
    return {"sensor": stream, "seq": frame, "@timestamp": time, "objects": found}


def arrays(boxes, scores, labels, stream, frame, **_):
    return {"cam": stream, "frame_id": frame, "xyxy": boxes, "confs": scores, "classes": labels}


def y_first(boxes, scores, labels, stream, frame, **_):
    found = {"detection_boxes": [[y, x, y2, x2] for x, y, x2, y2 in boxes]}
    about = {"stream": stream, "frame": frame}
    return about | found | {"detection_scores": scores, "detection_classes": labels}


def rows(boxes, scores, labels, stream, frame, **_):
    found = [[*box, p, label] for box, p, label in zip(boxes, scores, labels, strict=True)]
    return {"cam": stream, "n": frame, "dets": found}


def around_a_known_list(boxes, scores, labels, stream, frame, **_):
    found = [
        {
            "name": label,
            "confidence": p,
            "box": dict(zip(["x1", "y1", "x2", "y2"], box, strict=True)),
        }
        for box, p, label in zip(boxes, scores, labels, strict=True)
    ]
    return {"device": stream, "frame_no": frame, "results": found}


def site_of(write, settings=None):
    def as_json(*columns, **about):
        return json.dumps(write(*columns, **about)).encode()

    return Site(settings, ("cam1", "cam2"), 60, b=Detector(as_json))


@pytest.mark.parametrize("write", [nested, centred, arrays, y_first, rows, around_a_known_list])
def test_the_proposed_paths_mend_the_service_s_output(write, tmp_path):
    site = site_of(write)
    advised = following(said(site.diagnose(tmp_path)), site.settings)
    assert advised["sources"]["b"]["format"] == "custom"
    assert not site.diagnose(tmp_path, advised).problems
    assert share_whole(site, site.fused(tmp_path, advised)) > 0.95


def test_paths_without_a_score_are_told_where_it_belongs(tmp_path):
    site = site_of(nested)
    advised = following(said(site.diagnose(tmp_path)), site.settings)
    assert "`paths.score`" not in said(site.diagnose(tmp_path, advised))
    del advised["sources"]["b"]["paths"]["score"]
    assert "`paths.score`" in said(site.diagnose(tmp_path, advised))


@pytest.mark.parametrize("given", [{}, {"paths": {"box": "typo"}}])
def test_paths_that_are_lacking_or_wrong_are_proposed_whole(given, tmp_path):
    site = site_of(nested, {"sources": {"b": {"format": "custom", **given}}})
    assert site.diagnose(tmp_path).changes["sources", "b", "paths"] == {
        "stream": "camera.id",
        "frame": "frameNumber",
        "time": "image.captured_at",
        "width": "image.width",
        "height": "image.height",
        "objects": "result.items",
        "box": "bbox",
        "score": "conf",
        "label": "class.name",
    }


def uuid_of(salt=""):
    return lambda frame, camera: str(uuid.uuid5(uuid.NAMESPACE_OID, f"{salt}{camera}{frame}"))


def test_frame_ids_that_are_text_are_judged_as_numbers_are(tmp_path):
    detectors = {name: Detector(frame=uuid_of()) for name in "abc"}
    assert not Site(frames=60, **detectors).diagnose(tmp_path).problems
    detectors["b"] = Detector(frame=uuid_of(), boxes=lambda boxes, _: boxes / 2)
    assert "geometry" in said(Site(frames=60, **detectors).diagnose(tmp_path))


def test_frame_ids_that_each_detector_makes_up_are_matched_by_time(tmp_path):
    site = Site(frames=60, **{name: Detector(frame=uuid_of(name)) for name in "abc"})
    text = said(site.diagnose(tmp_path))
    assert "text that no other source sends" in text
    assert share_whole(site, site.fused(tmp_path, following(text, site.settings))) > 0.95


def test_a_batch_of_one_image_and_a_bare_list_are_looked_into():
    corners = {"top_left": {"x": 1, "y": 2}, "bottom_right": {"x": 3, "y": 4}}
    box = "top_left.x", "top_left.y", "bottom_right.x", "bottom_right.y"
    found = [corners | {"score": 0.5}]
    wanted = {"box": box, "score": "score"}
    assert propose([found]).paths == {"objects": "@", **wanted}
    assert propose([{"images": [{"a": found}]}]).paths == {"objects": "images[0].a", **wanted}


def test_rows_whose_columns_cannot_be_told_apart_get_no_paths():
    assert propose([{"dets": [[0.1, 0.2, 0.3, 0.4, 0.9, 1]]}]) is None


def test_the_plainest_names_are_proposed_and_not_a_threshold():
    decoys = {"min_confidence": 0.25, "top_score": 0.9, "sub_label": "bob"}
    found = decoys | {"label": "person", "score": 0.75, "box": [100, 50, 180, 250]}
    paths = propose([{"objects": [found, found]}]).paths
    assert (paths["score"], paths["label"]) == ("score", "label")


def test_our_message_with_its_labels_under_another_name_gets_paths(tmp_path):
    def nearly_ours(boxes, scores, labels, stream, frame, **_):
        found = {"boxes": boxes, "scores": scores, "classes": labels}
        return {"stream": stream, "frame": frame, **found}

    site = site_of(nearly_ours)
    assert site.diagnose(tmp_path).changes["sources", "b", "paths"]["label"] == "classes"
