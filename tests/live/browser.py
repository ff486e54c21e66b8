"""Drives Chromium by its DevTools protocol, over a pipe."""

import itertools
import json
import os
import select
import subprocess
import time

from tests.report.test_page import OFFLINE

PATIENCE = 60


class Browser:
    """`complaints` gathers uncaught errors and whatever the console or the policy reports."""

    def __init__(self, chromium, folder):
        flags = f"--headless --disable-gpu --no-first-run --remote-debugging-pipe {OFFLINE}".split()
        flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={folder}"]
        # It listens on descriptor 3 and answers on 4.
        shell = 'exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = subprocess.Popen(["sh", "-c", shell, chromium, *flags], **pipes)
        self._ids, self._unread, self._session = itertools.count(), b"", {}
        self.complaints, self.requests = [], []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.resize(1280, 800)

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._read()).get("id") != request["id"]:
            if message.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded"):
                self.complaints.append(message["params"])
            elif message.get("method") == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
        assert "error" not in message, message
        return message["result"]

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium hangs"
            more = self._process.stdout.read(1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def open(self, url):
        self.call("Page.navigate", url="about:blank")
        self.complaints, self.requests = [], []
        self.call("Page.navigate", url=url)

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale}
        self.call("Emulation.setDeviceMetricsOverride", **size, mobile=False)

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def click(self, selector):
        [[x, y], *_] = self.each(
            selector, "(r => [r.x + r.width / 2, r.y + r.height / 2])(e.getBoundingClientRect())"
        )
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def type(self, selector, text):
        self.value(f"document.querySelector({selector!r}).select()")
        self.call("Input.insertText", text=text)

    def until(self, condition, meanwhile=lambda: None):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, (self.each("body", "e.innerText"), self.complaints)
            meanwhile()
            time.sleep(0.03)

    def close(self):
        # It quits when its pipe closes.
        self._process.stdin.close()
        try:
            self._process.wait(10)
        finally:
            self._process.kill()
            self._process.stdout.close()
