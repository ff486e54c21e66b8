from rich.console import Console

from streamfuse.tools.demo.scenario import BREAKS_AT, BROKEN, play, show


def test_the_demo_beats_every_detector_and_demotes_only_the_broken_one():
    outcome = play(lambda *_: None)
    singles = [ap for name, ap in outcome.ap.items() if name != "fused"]
    for half in 0, 1:
        assert outcome.ap["fused"][half] > max(ap[half] for ap in singles) + 0.05
    for frame, weights in outcome.weights.items():
        assert all(w == 1 for name, w in weights.items() if name != BROKEN or frame < BREAKS_AT)
    assert weights[BROKEN] < 0.1
    console = Console(record=True)
    show(outcome, console)
    assert "simulated" in console.export_text()
