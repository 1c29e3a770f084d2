"""What all charts share. Whatever differs in colour also differs in lightness, pattern or marker."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator
from PIL import Image

from haizea_rm.model.durations import format_duration
from haizea_rm.simulation.report.runs import LOST, OVERHEAD, PROMISE, WORK

WIDTH = 10  # inches
INK, MUTED, RULE = "#1c2430", "#566173", "#dfe3ea"
MINUTE, HOUR, DAY = 60, 3600, 86400

_DPI = 200
_LONGEST_LABEL = 60
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * count for count in (1, 2, 5, 10, 15, 30)),
    *(HOUR * count for count in (1, 2, 3, 6, 12)),
    *(DAY * count * 10**power for power in range(8) for count in (1, 2, 5)),
)
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # alike in width
    "text.parse_math": False,  # a $ in a name is a $
    "svg.fonttype": "none",
    "svg.hashsalt": "haizea",  # else ids are random
    **dict.fromkeys(["text.color", "axes.labelcolor"], INK),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], MUTED),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "hatch.linewidth": 0.5,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
}


class Fill(NamedTuple):
    label: str
    colour: str
    edge: str
    hatch: str = ""

    @property
    def look(self) -> dict[str, Any]:
        return {"facecolor": self.colour, "edgecolor": self.edge, "hatch": self.hatch or None}


FILLS = {
    PROMISE: Fill("Reserved or immediate", "#17335f", "#ffffff"),
    WORK: Fill("Best effort", "#b5d3ee", "#3f74ab"),
    LOST: Fill("Work thrown away", "#f6b9ae", "#a3200e", "xxxxx"),
    OVERHEAD: Fill("Boot, shutdown, suspend, resume", "#e8890c", "#8a4b00", "/////"),
}
LINES: list[dict[str, Any]] = [
    {"color": "#c8650a", "marker": "s", "linestyle": (0, (4, 2))},
    {"color": "#17518f", "marker": "o", "linestyle": "solid"},
    {"color": "#0a8a68", "marker": "^", "linestyle": "dotted"},
    {"color": "#a8458a", "marker": "D", "linestyle": "dashdot"},
    {"color": "#333333", "marker": "v", "linestyle": (0, (8, 2))},
    {"color": "#3d9fd6", "marker": "X", "linestyle": (0, (3, 1, 1, 1, 1, 1))},
]


class Period(NamedTuple):
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start


@contextmanager
def house_style() -> Iterator[None]:
    """Shuts out the user's matplotlibrc too, so that the same input gives the same output."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG's viewer has more fonts
        yield


def new_figure(title: str, height: float) -> Figure:
    figure = Figure((WIDTH, height))
    figure.suptitle(title, x=0.008, ha="left", fontsize=13, fontweight="bold")
    return figure


def render(figure: Figure, format_name: str) -> bytes:
    drawn, packed = io.BytesIO(), io.BytesIO()
    if format_name == "svg":
        figure.savefig(drawn, format="svg", dpi=_DPI, metadata={"Date": None, "Creator": None})
        return drawn.getvalue()
    figure.savefig(drawn, format="png", dpi=_DPI, pil_kwargs={"compress_level": 0})
    # A palette makes the file a third of the size.
    picture = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    picture.save(packed, "png", dpi=(_DPI, _DPI))
    return packed.getvalue()


def shortened(text: str, longest: int = _LONGEST_LABEL) -> str:
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def number(value: float) -> str:
    """Three digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def time_span(seconds: float) -> str:
    for unit, length, least in ("d", DAY, 2 * DAY), ("h", HOUR, HOUR), ("min", MINUTE, MINUTE):
        if seconds >= least:
            return f"{number(seconds / length)} {unit}"
    return f"{number(seconds)} s"


def time_step(length: float, most: int) -> int:
    """The shortest round time that cuts `length` into at most so many parts."""
    return next((step for step in _TIME_STEPS if length / step <= most), math.ceil(length))


def time_axis(axes: Axes, period: Period, labelled: bool = True) -> None:
    """Times are spelled as --from and --to take them."""
    axes.set_xlim(*period)
    axes.xaxis.set_major_locator(MultipleLocator(time_step(period.length, 10)))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda time, _: format_duration(round(time)) if time > 0 else "0")
    )
    if labelled:
        axes.set_xlabel("Time")


def plain_log_ticks(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axis.set_minor_formatter("")
