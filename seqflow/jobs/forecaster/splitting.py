"""Splitting by time, and the origins from which a period is forecast."""

import math
from typing import NamedTuple

import numpy as np

from seqflow.base.errors import InputError
from seqflow.base.settings import Split, are_counts
from seqflow.jobs.forecaster.panel import Panel
from seqflow.sources.calendars import DAY, Whole

FEWEST_POINTS = 8
"""A series with less training data than this is neither learnt from nor scored."""
SHORTEST = 3
"""A point each to learn from, to validate on and to test on."""
MOST_HELD_OUT = 5000


class Cuts(NamedTuple):
    """For each series, the position at which each part ends."""

    train: Whole
    valid: Whole
    test: Whole
    learnt: Whole
    """Where a test file starts, or else the end."""


class Origins(NamedTuple):
    series: Whole
    positions: Whole
    """Of the first value to forecast. Only what lies before it may be looked at."""

    def take(self, rows: slice | Whole) -> "Origins":
        return Origins(self.series[rows], self.positions[rows])


def fewest_to_score(training_lengths: Whole) -> int:
    """Fewer, if all the data is short."""
    return max(min(FEWEST_POINTS, _typical_length(training_lengths)), 1)


def default_horizon(panel: Panel) -> int:
    calendar = panel.calendar
    if calendar.unit == "month":
        usual = max(12 // calendar.step, 4)
    elif calendar.unit == "millisecond" and calendar.step == DAY:
        usual = 2 * calendar.cycles[0]
    elif calendar.unit == "millisecond" and calendar.step < DAY and calendar.cycles:
        usual = min(calendar.cycles[0], 96)
    else:
        usual = 12
    length = _typical_length(panel.lengths)
    return max(min(usual, max(length // 8, min(length // 4, 3))), 1)


def _typical_length(lengths: Whole) -> int:
    """That of the series which the middle point is in, so that a crowd of new, short series does not count."""
    ordered = np.sort(lengths)
    return int(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])


def split_by_time(panel: Panel, given: dict[str, Whole], horizon: int, split: Split | None) -> Cuts:
    """`given` is where a validation or a test file starts in each series. The other parts come off the end.

    Dated series are all cut at the same times, or one could be trained on a week that another is tested on.
    """
    lengths = panel.lengths
    own = np.minimum.reduce([lengths, *given.values()])
    typical = _typical_length(own)
    if split and are_counts(split):
        train, valid, test = (int(count) for count in split)
        if train + valid + test > own.max():
            raise InputError(f"--split asks for {train + valid + test:,} points, and the data has {own.max():,}.")
    elif split:
        valid, test = (round(typical * share / sum(split)) for share in split[1:])
    else:
        wanted = max(min(typical // 10, MOST_HELD_OUT), min(2 * horizon, typical // 5), horizon)
        valid = test = min(wanted, max(typical // 4, 1))
    valid, test = valid * ("valid" not in given), test * ("test" not in given)
    if "valid" in given and test:  # the test must be the newest, so it is the later half of that file
        given = given | {"test": (given["valid"] + lengths + 1) // 2}
        test, learnt = 0, lengths
    else:
        learnt = given.get("test", lengths)

    # Whole numbers are a shared clock too, unless every series counts from the same start.
    is_dated, ends = panel.calendar.unit != "number" or bool(np.ptp(panel.starts)), own
    if split and are_counts(split):
        ends = train + valid + test - (panel.starts - panel.starts.min()) * is_dated
    elif is_dated:
        # A few series that run on past the rest do not move the cuts.
        ends = np.quantile(panel.starts + own, 0.75, method="inverted_cdf", weights=own).astype(np.int64) - panel.starts
    train_end = np.clip(ends - valid - test, 0, own)
    valid_end = given["test"] if "valid" in given else np.clip(ends - test, 0, own)
    test_end = np.clip(ends, 0, own) if split and are_counts(split) and "test" not in given else lengths
    if not (split or given):  # in short data, one gap can be all of the validation
        while train_end.max() > 1 and not any(
            np.isfinite(one.values[first:end]).any()
            for one, first, end in zip(panel.series, train_end, valid_end, strict=True)
        ):
            train_end = np.maximum(train_end - 1, 0)
    cuts = Cuts(train_end, given.get("test", valid_end), test_end, learnt)
    _require_room(cuts, int(lengths.max()))
    return cuts


def _require_room(cuts: Cuts, points: int) -> None:
    if points < SHORTEST:
        raise InputError(
            f"The longest series has {points} of the {SHORTEST} points that are needed: one to learn from, and two to "
            "test on.\nGive more history."
        )
    is_scored = cuts.train >= fewest_to_score(cuts.train)
    sizes = {"training": cuts.train, "validation": cuts.valid - cuts.train, "test": cuts.test - cuts.valid}
    for part in (part for part, own in sizes.items() if not (own * is_scored).any()):
        raise InputError(f"The {part} data has no points. Give it some with --split.")


def rolling_origins(first: Whole, end: Whole, horizon: int, most: int, season: int = 1) -> Origins:
    """Every origin from `first` whose whole horizon comes before `end`; or evenly spaced ones, if over `most`."""
    counts = np.maximum(end - first - horizon + 1, 0)
    stride = max(-(-int(counts.sum()) // most), 1)
    while math.gcd(stride, season) > 1:  # or every origin would be a Monday
        stride += 1
    counts = -(-counts // stride)
    series = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(series)) - np.repeat(counts.cumsum() - counts, counts)
    # Counted back from the last, with a shift for each series, so that together they visit every time.
    last = end - horizon - np.arange(len(counts)) % stride
    return Origins(series, np.maximum(last[series] - stride * (counts[series] - 1 - within), first[series]))
