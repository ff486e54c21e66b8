import pytest

from streamfuse.service.gauges import measure
from streamfuse.service.reloader import Reloader


@pytest.mark.parametrize("rule", ["fixed", "consensus", "focus"])
def test_the_gauges_show_a_new_weight_straight_after_a_reload(in_memory, rule):
    site = in_memory(fusion={"weights": rule})
    replica = site.started()
    reloader = Reloader(replica.path, replica.worker)
    site.play(range(5), fps=30)
    site.wait_for(5)
    site.write_settings(sources={"b": {"weight": 0.25}}).replace(replica.path)
    for _ in range(5):
        reloader.look()
    site.run(0.05)
    engine = replica.worker.session.engine
    [stream] = engine.aligner.streams.values()
    assert measure(engine, stream.heard, {})["mean_weight"] == {("a",): 1, ("b",): 0.25, ("c",): 1}
