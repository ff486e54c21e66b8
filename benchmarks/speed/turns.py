"""Repeated measurements, their medians and spread, and the targets."""

import time
from collections import defaultdict
from math import inf
from statistics import median


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


class Bench:
    def __init__(self, rounds):
        self.rounds, self.missed, self._rows = rounds, 0, []

    def take_turns(self, title, contenders):
        """Each returns a figure, or several by name. Returns the medians."""
        results = defaultdict(list)
        for _ in range(self.rounds):
            for name, measure in contenders.items():
                found = measure()
                for what, value in found.items() if isinstance(found, dict) else [("", found)]:
                    results[f"{name}, {what}" if what else name].append(value)
        print(f"\n{title:58}{'median':>9}{'range':>20}")
        for name, values in results.items():
            digits = ",.0f" if min(values) > 100 else ".1f" if min(values) > 5 else ".2f"
            spread = f"{min(values):{digits}} to {max(values):{digits}}"
            print(f"  {name:56}{median(values):9{digits}}{spread:>20}", flush=True)
        return {name: median(values) for name, values in results.items()}

    def check(self, what, value, least=None, most=None, aim=""):
        """A row of the table. Without `least` or `most` it has no target."""
        required = f"at most {most}" if most else f"at least {least}" if least else ""
        met = (least or -inf) <= value <= (most or inf)
        self.missed += not met
        verdict = "MISSED" if not met else "met" if required else ""
        self._rows.append(f"  {what:76}{value:10,.2f}{required:>16}{aim:>6}  {verdict}".rstrip())

    def print_table(self):
        if self._rows:
            print(f"\n{'':78}{'measured':>10}{'required':>16}{'aim':>6}", *self._rows, sep="\n")
