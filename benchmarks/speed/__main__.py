"""Times streamfuse and its peers side by side, and checks the targets.

`python -m benchmarks.speed [PART...] [--rounds N]`. Contenders take turns in every round, so that
a busy spell of the machine falls on all.
"""

import argparse
import logging
import sys

from benchmarks import workload
from benchmarks.speed import backlog, commands, files, formats, fusion, live, wide
from benchmarks.speed.turns import Bench

USUAL = {
    "service": backlog.against_peers,
    "live": live.run,
    "formats": formats.run,
    "fusion": fusion.run,
    "commands": commands.run,
    "scaling": backlog.scaling,
}
WIDE = {
    "shapes": wide.shapes,
    "features": wide.features,
    "inputs": wide.inputs,
    "data": wide.data,
    "crowds": wide.crowds,
    "files": files.run,
    "full": live.full_replica,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"of {', '.join(USUAL | WIDE)}")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
logging.disable(logging.WARNING)
bench = Bench(options.rounds)
print(f"{workload.machine()}, {options.rounds} rounds")
try:
    for part in options.parts or USUAL:
        (USUAL | WIDE)[part](bench)
finally:
    bench.print_table()
sys.exit(bench.missed > 0)
