"""Repeated measurements, their medians and spread, and the targets."""

import time
from collections import defaultdict
from statistics import median


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


class Bench:
    def __init__(self, rounds):
        self.rounds, self.missed = rounds, 0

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

    def check(self, what, value, least=None, most=None):
        met = value >= least if most is None else value <= most
        self.missed += not met
        target = f"at least {least}" if most is None else f"at most {most}"
        print(f"  {'met' if met else 'MISSED':7}{what}: {value:,.2f}, {target}", flush=True)
