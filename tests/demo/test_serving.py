import json
import re
import signal
import subprocess
import sys
import time
import urllib.request

from streamfuse.service.live.viewing import Viewing
from streamfuse.tools.demo.live import CYCLE_SECONDS, HALVED, KEPT_RECORDS, SILENT, LiveDemo
from streamfuse.tools.demo.streaming import FPS
from tests.cli.running import run


def test_each_fault_shows_and_passes_while_the_log_stays_small():
    demo = LiveDemo()
    view = Viewing(demo.worker.status, lambda: demo.log.time)
    demo.worker.status.sampler, seen = view.sampler, set()
    for _ in range(CYCLE_SECONDS):
        for _ in range(FPS):
            demo.advance()
        overview = view.overview("")
        names = [source.name for source in overview["sources"]]
        seen |= {(p.state, names[p.source], *p.streams) for p in overview["problems"]}
    assert seen == {
        ("low", HALVED.source, HALVED.stream),
        ("missing", SILENT.source, SILENT.stream),
    }
    assert overview["problems"] == []
    assert max(map(len, demo.log.entries.values())) == KEPT_RECORDS
    assert demo.log.end(("fused", 0)) > 100 * KEPT_RECORDS
    demo.close()


def test_the_command_serves_the_page_on_loopback_until_interrupted():
    # A shell's background job starts with SIGINT ignored, and so would the command.
    main = "import signal; signal.signal(2, signal.default_int_handler); import streamfuse.cli as c"
    command = [sys.executable, "-c", f"{main}; c.main()", "demo", "--serve"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as demo:
        try:
            url = next(m[0] for line in demo.stdout if (m := re.search(r"http://\S+", line)))
            assert url.startswith("http://127.0.0.1:")
            for _ in range(1200):
                with direct.open(f"{url}live/frame?stream=camera-1", timeout=60) as response:
                    if picture := json.load(response)["picture"]:
                        break
                time.sleep(0.05)
            assert picture["size"] == [1920, 1080] and picture["fused"]["count"]
            demo.send_signal(signal.SIGINT)
            assert (demo.communicate(timeout=60)[1], demo.returncode) == ("", 0)
        finally:
            demo.kill()


def test_a_port_needs_the_page():
    assert "add --serve" in run("demo --port 8000").status
