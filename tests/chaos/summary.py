"""What a run prints: a line for each episode, and at the end the table and everything that went wrong."""

import statistics
import time
from collections import Counter

from tests.chaos.faults import FAULTS

MOST_SHOWN = 60


class Summary:
    def __init__(self, total, limits):
        """`limits` has the seconds for recovery, by the number of faults at once."""
        self.outcomes, self.failures, self.counts = [], [], Counter()
        self._total, self._limits, self._began = total, limits, time.monotonic()

    @property
    def injected(self):
        return sum(len(outcome.kinds) for outcome in self.outcomes)

    @property
    def minutes(self):
        return (time.monotonic() - self._began) / 60

    def add(self, outcome):
        self.outcomes.append(outcome)
        name, seconds, limit = " + ".join(outcome.kinds), outcome.recovery_seconds, self._limits[len(outcome.kinds)]
        print(f"{self.injected:4}/{self._total} {self.minutes:4.1f} min {seconds:5.1f} s  {name}: {outcome.evidence}")
        if seconds > limit:
            self.fail(f"slow: {seconds:.1f} s after {name}, over {limit:g} s ({outcome.stages})")

    def fail(self, text):
        self.failures.append(f"after fault {self.injected}: {text}")
        print(f"     FAILED {text}")

    def print(self):
        columns = f"{'faults':>8}{'median':>8}{'most':>6}"
        print(f"\n{'':26}{'alone':>22}{'in a pair':>22}\n{'Seconds to recover':26}{columns * 2}")
        for kind in FAULTS:
            if own := [outcome for outcome in self.outcomes if kind in outcome.kinds]:
                print(_row(kind, own, per_episode=False))
        print(_row("all", self.outcomes, per_episode=True))
        print("The checker saw", ", ".join(f"{count} {what}" for what, count in sorted(self.counts.items())) or "none")
        print(f"\n{self.injected} faults in {self.minutes:.1f} minutes, with {len(self.failures) or 'no'} failures")
        for failure in self.failures[:MOST_SHOWN]:
            print(failure)


def _row(label, outcomes, per_episode):
    row = f"{label:26}"
    for size in (1, 2):
        times = [outcome.recovery_seconds for outcome in outcomes if len(outcome.kinds) == size]
        faults = len(times) * (size if per_episode else 1)
        row += f"{faults:8}{statistics.median(times):8.1f}{max(times):6.1f}" if times else " " * 22
    return row.rstrip()
