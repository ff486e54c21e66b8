import json

from tests.wire import senders


def test_members_index_the_entries_that_were_sent_also_after_a_restart(in_memory):
    sources, waiting = {"a": {"format": "deepstream"}}, {"timeout": "60s"}
    site = in_memory(partitions={"a": 1, "b": 1}, sources=sources, alignment=waiting)
    replica = site.started()
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9]]
    sent = json.loads(senders.deepstream("cam", 0, boxes[:2], [0.9, 0.8], ["x"] * 2))
    sent["objects"] = ["", sent["objects"][0], "", sent["objects"][1]]
    site.send_value("a", "cam", json.dumps(sent).encode())
    site.run(0.1)
    replica.stop()
    site.started()
    site.send("b", "cam", 0, boxes=boxes, scores=[0.9, 0.8, 0.7], labels=["x"] * 3)
    assert site.wait_for(1)[0].detections.members.tolist() == [[1, 0], [3, 1], [-1, 2]]
