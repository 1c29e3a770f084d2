"""Delay and slowdown by the size of a job."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from haizea_rm.simulation.report.runs import Numbers, Scored
from haizea_rm.simulation.report.style import (
    DAY,
    HOUR,
    LINES,
    MINUTE,
    MUTED,
    new_figure,
    plain_log_ticks,
    shortened,
    time_span,
)
from haizea_rm.simulation.scores import WIDE

_RUN_TIMES = {
    "under\n1 min": 0,
    "1-10\nmin": MINUTE,
    "10-60\nmin": 10 * MINUTE,
    "1-4\nh": HOUR,
    "4-12\nh": 4 * HOUR,
    "12-48\nh": 12 * HOUR,
    "2 d\nor more": 2 * DAY,
}
_VMS = {
    "1": 1,
    **{f"{least}-{2 * least - 1}": least for least in (2, 4, 8, 16, 32)},
    "64+": WIDE,
}
_DELAY_TICKS = (
    *(MINUTE * count for count in (0, 1, 5, 15, 60, 180, 720)),
    *(DAY * count for count in (2, 10, 50, 200, 1000)),
)
_STATISTICS: dict[str, tuple[Callable[[Numbers], Any], dict[str, Any]]] = {
    "95th percentile": (partial(np.percentile, q=95), LINES[0]),
    "Mean": (np.mean, LINES[1]),
    "Median": (np.median, LINES[2]),
}


class Grouping(NamedTuple):
    field: str  # of Scored
    label: str
    classes: dict[str, int]  # each with its least value

    def split(self, jobs: Scored, measure: str) -> list[Numbers]:
        positions = np.digitize(getattr(jobs, self.field), list(self.classes.values())) - 1
        return [getattr(jobs, measure)[positions == index] for index in range(len(self.classes))]


BY_RUN_TIME = Grouping("runtime", "Run time", _RUN_TIMES)
BY_VMS = Grouping("vms", "VMs", _VMS)


class Series(NamedTuple):
    label: str
    jobs: Scored
    statistic: Callable[[Numbers], Any]
    look: dict[str, Any]


def draw_sizes(jobs: Scored, name: str) -> Figure:
    figure = new_figure(f"Delay and slowdown by size: {shortened(name)}", 6.2)
    series = [Series(label, jobs, *how) for label, how in _STATISTICS.items()]
    for row, measure in zip(figure.subplots(2, 2), ("delay", "slowdown"), strict=True):
        for axes, grouping in zip(row, (BY_RUN_TIME, BY_VMS), strict=True):
            plot_by_size(axes, series, measure, grouping, counted=True)
            axes.set_title(measure.capitalize())
    figure.legend(handles=figure.axes[0].lines, loc="outside lower center", ncols=3, handlelength=3.5)
    return figure


def plot_by_size(
    axes: Axes, series: Sequence[Series], measure: str, grouping: Grouping, counted: bool = False
) -> None:
    """A line for each series, over the classes that have jobs. `counted` adds how many the first has."""
    groups = [grouping.split(each.jobs, measure) for each in series]
    filled = [index for index in range(len(grouping.classes)) if any(len(each[index]) for each in groups)]
    highest = 0.0
    for each, classes in zip(series, groups, strict=True):
        values = [each.statistic(classes[index]) if len(classes[index]) else np.nan for index in filled]
        axes.plot(values, label=each.label, linewidth=1.8, markersize=5.5, clip_on=False, **each.look)
        highest = np.nanmax([highest, *values])
    names = list(grouping.classes)
    labels = [names[index] for index in filled]
    if counted:
        labels = [f"{' '.join(names[index].split())}\n({len(groups[0][index]):,})" for index in filled]
    axes.set_xticks(range(len(filled)), labels, fontsize=7.5)
    axes.set_xlim(-0.4, len(filled) - 0.6)
    axes.set_xlabel(f"{grouping.label} (leases)" if counted else grouping.label)
    lowest = min(np.nanmin([highest, *np.asarray(line.get_ydata())]) for line in axes.lines)
    (_delay_axis if measure == "delay" else _slowdown_axis)(axes, lowest, highest)
    axes.set_ylabel("log scale", color=MUTED, fontsize=7.5, labelpad=3)
    axes.grid(axis="y")


def _delay_axis(axes: Axes, lowest: float, highest: float) -> None:
    """Logarithmic above a minute, so that no delay at all has a place too."""
    axes.set_yscale("symlog", linthresh=MINUTE, linscale=0.5)
    axes.set_yticks(_DELAY_TICKS)
    axes.set_ylim(
        max((tick for tick in _DELAY_TICKS if tick <= lowest / 1.1), default=0),
        min((tick for tick in _DELAY_TICKS[1:] if tick >= highest), default=highest),
    )
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: time_span(value)))
    axes.yaxis.set_minor_locator(NullLocator())


def _slowdown_axis(axes: Axes, lowest: float, highest: float) -> None:
    axes.set_ylim(max(min(lowest, 1), 0.1), max(highest * 1.6, 10))
    axes.set_yscale("log")
    plain_log_ticks(axes.yaxis)
