"""The schedule by host and time."""

import math
from bisect import insort
from collections.abc import Iterator
from heapq import heappop, heappush

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from haizea_rm.model.resources import CORE
from haizea_rm.simulation.report.runs import PROMISE, WORK, Numbers, Run
from haizea_rm.simulation.report.style import (
    FILLS,
    INK,
    WIDTH,
    Period,
    new_figure,
    shortened,
    time_axis,
    time_step,
)

_BOX = np.dtype(
    [("lease", "i4"), ("use", "i1"), ("start", "f8"), ("end", "f8"), ("top", "f8"), ("bottom", "f8")]
)
_MOST_VECTORS = 3000  # more boxes than this are drawn as pixels, in an SVG too
_LEASES_PER_BAND = 600
_MOST_BANDS = 5
_CROWD = 800  # boxes in a band
_LABEL_SIZE = 6.5  # points
_HATCHED = 0.02  # inches; on a narrower box a pattern cannot be seen, and is slow to draw
_CORNERS = ("start", "top"), ("end", "top"), ("end", "bottom"), ("start", "bottom")
_LINE = 0.16  # inches that a host's name needs

Boxes = NDArray[np.void]


def draw_schedule(run: Run, period: Period, name: str) -> Figure:
    """A busy period is wrapped into bands, like lines of text."""
    boxes = _joined(_boxes(run, period))
    wanted = min(math.ceil(len(np.unique(boxes["lease"])) / _LEASES_PER_BAND) or 1, _MOST_BANDS)
    step = time_step(period.length / wanted, 8)
    length = period.length if wanted == 1 else math.ceil(period.length / wanted / step) * step
    count = math.ceil(period.length / length)
    height = min(max(len(run.hosts) * 0.4, 1.6), 5.5 if count == 1 else 4 if count == 2 else 2.3)
    figure = new_figure(f"Schedule: {shortened(name)}", count * (height + 0.35) + 1)
    for index, axes in enumerate(figure.subplots(count, squeeze=False)[:, 0]):
        band = Period(period.start + index * length, period.start + (index + 1) * length)
        shown = _within(boxes, band)
        wide = (shown["end"] - shown["start"]) * (WIDTH - 1) / length
        _draw_band(axes, shown, wide, len(boxes) > _MOST_VECTORS)
        _label_leases(axes, shown, wide, (shown["bottom"] - shown["top"]) * height / len(run.hosts))
        _host_axis(axes, run.hosts, height)
        time_axis(axes, band, labelled=index == count - 1)
        if band.end > period.end:
            axes.axvspan(period.end, band.end, color="#eef0f3", linewidth=0)
    used = set(np.unique(boxes["use"]))
    keys = [Patch(label=fill.label, linewidth=0.5, **fill.look) for use, fill in FILLS.items() if use in used]
    keys.append(Patch(label="Idle", facecolor="white", edgecolor=INK, linewidth=0.5))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure


def is_dense(figure: Figure) -> bool:
    return any(shapes.get_rasterized() for axes in figure.axes for shapes in axes.collections)


def _within(spans: NDArray[np.void], period: Period) -> NDArray[np.void]:
    inside: NDArray[np.void] = spans[(spans["end"] > period.start) & (spans["start"] < period.end)]
    inside["start"], inside["end"] = inside["start"].clip(*period), inside["end"].clip(*period)
    return inside


def _boxes(run: Run, period: Period) -> Boxes:
    """A host's row is 1 high, and a VM takes its share of the cores."""
    holds = _within(run.holds, period)
    alone = holds["cpu"] >= run.cores[holds["host"]]
    whole = np.empty(alone.sum(), _BOX)
    for field in "lease", "use", "start", "end":
        whole[field] = holds[field][alone]
    whole["top"] = holds["host"][alone]
    whole["bottom"] = whole["top"] + 1
    return np.concatenate([whole, np.fromiter(_stacked(holds[~alone], run), _BOX)])


def _stacked(holds: NDArray[np.void], run: Run) -> Iterator[tuple[float, ...]]:
    """Each VM takes the first free cores of its host, in several pieces if need be."""
    current, capacity = -1, 0
    free: list[tuple[int, int]] = []
    taken: list[tuple[float, int, int]] = []
    for lease, use, host, start, end, cores in holds[np.lexsort((holds["start"], holds["host"]))].tolist():
        if host != current:
            current, capacity = host, max(round(run.cores[host] * CORE), 1)
            free, taken = [(0, capacity)], []
        while taken and taken[0][0] <= start:
            insort(free, heappop(taken)[1:])
        needed = round(cores * CORE)
        while needed and free:
            low, high = free.pop(0)
            while free and free[0][0] == high:
                high = free.pop(0)[1]
            if high - low > needed:
                free.insert(0, (low + needed, high))
                high = low + needed
            needed -= high - low
            heappush(taken, (end, low, high))
            yield lease, use, start, end, host + low / capacity, host + high / capacity


def _joined(boxes: Boxes) -> Boxes:
    """A lease's neighbouring VMs become one box."""
    if not len(boxes):
        return boxes
    keys = ["top", "end", "start", "use", "lease"]
    boxes = boxes[np.lexsort([boxes[key] for key in keys])]
    apart = boxes["top"][1:] != boxes["bottom"][:-1]
    for key in keys[1:]:
        apart |= boxes[key][1:] != boxes[key][:-1]
    joined: Boxes = boxes[np.append(True, apart)]
    joined["bottom"] = boxes["bottom"][np.append(apart, True)]
    return joined


def _draw_band(axes: Axes, boxes: Boxes, wide: Numbers, dense: bool) -> None:
    """`wide` is in inches."""
    for use, fill in FILLS.items():
        # Outlines would make seconds of overhead look like minutes.
        width = (0.2 if dense else 0.5) if use in (WORK, PROMISE) else 0
        for chosen, look in (wide >= _HATCHED, fill), (wide < _HATCHED, fill._replace(hatch="")):
            some = boxes[chosen & (boxes["use"] == use)]
            outlines = np.array([[some[x], some[y]] for x, y in _CORNERS]).transpose(2, 0, 1)
            shapes = PolyCollection(list(outlines), lw=width, rasterized=dense, snap=False, **look.look)
            shapes.set_in_layout(False)
            axes.add_collection(shapes, autolim=False)


def _label_leases(axes: Axes, boxes: Boxes, wide: Numbers, high: Numbers) -> None:
    """A lease's id goes where it fits: in a crowd, only in its largest box."""
    digit = _LABEL_SIZE / 72
    digits = np.char.str_len(boxes["lease"].astype(str))
    fits = (wide > (digits * 0.65 + 0.4) * digit) & (high > 1.15 * digit)
    labelled = boxes[fits][np.argsort((wide * high)[fits], kind="stable")].tolist()
    if len(boxes) > _CROWD:
        labelled = {box[0]: box for box in labelled}.values()
    for lease, use, start, end, top, bottom in labelled:
        axes.text(
            (start + end) / 2,
            (top + bottom) / 2,
            str(lease),
            color="white" if use == PROMISE else INK,
            fontsize=_LABEL_SIZE,
            ha="center",
            va="center_baseline",
            bbox={"facecolor": FILLS[use].colour, "linewidth": 0, "pad": 0.4},
            in_layout=False,
        )


def _host_axis(axes: Axes, hosts: list[str], height: float) -> None:
    every = math.ceil(len(hosts) * _LINE / height)
    rows = range(0, len(hosts), every if every == 1 else 2 * every)
    axes.set_ylim(len(hosts), 0)
    axes.set_yticks([row + 0.5 for row in rows], [shortened(hosts[row], 24) for row in rows], fontsize=8)
    axes.spines[:].set_visible(True)
    if every == 1:
        axes.hlines(range(1, len(hosts)), 0, 1, INK, linewidth=0.3, transform=axes.get_yaxis_transform())
