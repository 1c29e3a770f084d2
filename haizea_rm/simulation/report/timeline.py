"""Use of the site and length of the queue, over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from haizea_rm.model.states import FINISHED
from haizea_rm.simulation.report.runs import LOST, WORK, Numbers, Run
from haizea_rm.simulation.report.style import (
    FILLS,
    Fill,
    Period,
    new_figure,
    shortened,
    time_axis,
    time_span,
    time_step,
)

_MOST_STEPS = 400
_NOT_STARTED = Fill("Not yet started", "#c3c9d4", "#566173")
_PREEMPTED = Fill("Preempted", "#5b3a8c", "#5b3a8c")


def draw_timeline(run: Run, period: Period, name: str) -> Figure:
    step = time_step(period.length, _MOST_STEPS)
    edges = np.append(np.arange(period.start, period.end, step, dtype=float), period.end)
    figure = new_figure(f"Use and queue: {shortened(name)}", 5.6)
    top, bottom = figure.subplots(2)
    _stack(top, edges, {FILLS[use]: share for use, share in use_over_time(run, edges).items()})
    top.set(title=f"Cores in use (mean of each {time_span(step)})", ylim=(0, 1))
    top.yaxis.set_major_formatter(PercentFormatter(1))
    _stack(bottom, edges, dict(zip((_PREEMPTED, _NOT_STARTED), queue_over_time(run, edges), strict=True)))
    bottom.set(title="Best-effort leases waiting", ylim=(0, max(bottom.get_ylim()[1], 1)))
    bottom.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    time_axis(top, period, labelled=False)
    time_axis(bottom, period)
    return figure


def use_over_time(run: Run, edges: Numbers) -> dict[int, Numbers]:
    """For each use, the share of the site's cores between each edge and the next."""
    shares = {}
    for use in FILLS:
        holds = run.holds[run.holds["use"] == use]
        shares[use] = _means(holds["start"], holds["end"], holds["cpu"], edges) / run.cores.sum()
    return shares


def queue_over_time(run: Run, edges: Numbers) -> tuple[Numbers, Numbers]:
    """How many leases were between two runs, and how many before their first."""
    leases = [lease for lease in run.leases if lease.best_effort]
    over, end = {state.label for state in FINISHED}, run.end
    waits = [
        (lease.submit, end if lease.start is None else lease.start)
        for lease in leases
        if lease.start is not None or lease.state not in over
    ]
    stays = [(lease.start, lease.end or end) for lease in leases if lease.start is not None]
    holds = run.holds[np.isin(run.holds["use"], [WORK, LOST])]
    holds = holds[np.isin(holds["lease"], [lease.id for lease in leases])]
    runs = [span[1:] for span in sorted(set(holds[["lease", "start", "end"]].tolist()))]

    def count(spans: list[tuple[int, int]]) -> Numbers:
        starts, ends = np.array(spans, float).reshape(-1, 2).T
        return _means(starts, ends, np.ones(len(spans)), edges)

    return (count(stays) - count(runs)).round(6), count(waits)


def _means(starts: Numbers, ends: Numbers, weights: Numbers, edges: Numbers) -> Numbers:
    """The mean, between each edge and the next, of the weights of the spans under way."""
    times = np.concatenate([starts, ends, edges]).clip(edges[0], edges[-1])
    order = np.argsort(times, kind="stable")
    times = times[order]
    levels = np.concatenate([weights, -weights, np.zeros(len(edges))])[order].cumsum()
    areas = np.append(0, (levels[:-1] * np.diff(times)).cumsum())
    means: Numbers = np.diff(areas[np.searchsorted(times, edges)]) / np.diff(edges)
    return means


def _stack(axes: Axes, edges: Numbers, layers: dict[Fill, Numbers]) -> None:
    below = np.zeros(len(edges) - 1)
    for fill, values in layers.items():
        if values.max() > 1e-9:
            axes.stairs(below + values, edges, baseline=below, fill=True, lw=0, label=fill.label, **fill.look)
            below = below + values
    axes.grid(axis="y")
    if axes.patches:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, fontsize=8)
