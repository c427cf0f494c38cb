"""Generated models whose divisor is known by construction, given only the picture and the block."""

import sys
from collections import Counter

from benchmarks.harness import Row, installed, show
from nncomplexity.support.progress import track

SEEDS = range(10_000, 11_000)
"""None of them is a seed of the test suite."""


def main() -> None:
    if not installed("torch"):
        print("Skipped generated models: torch is not installed.\n")
        return
    from tests.geometry.judging import judge

    verdicts = {seed: judge(seed) for seed in track(SEEDS, "Generating", "model")}
    faults = {seed: each for seed, each in verdicts.items() if each not in ("right", "withheld")}
    for seed, fault in faults.items():
        print(f"Seed {seed}: {fault}", file=sys.stderr)
    counts = Counter(verdicts.values())
    right, wrong, stuck = counts["right"], counts["wrong"], len(faults) - counts["wrong"]
    rows = [
        Row("Right", f"{right / len(SEEDS):.1%}", "", "at least 85%", right >= 0.85 * len(SEEDS)),
        Row("Withheld, and right with an option from the message", f"{counts['withheld'] / len(SEEDS):.1%}"),
        Row("Withheld or refused, with no such option", str(stuck), "", "none", not stuck),
        Row("Wrong", str(wrong), "", "none", not wrong),
    ]
    show(f"Geometry of {len(SEEDS):,} generated models", rows)


if __name__ == "__main__":
    main()
