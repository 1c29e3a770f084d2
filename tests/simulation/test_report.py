"""What the charts say, on a run small enough to work out by hand."""

import json

import numpy as np
import pytest

from haizea_rm.formats.config.file import load_config
from haizea_rm.model.errors import InputError
from haizea_rm.model.workload import Job, Workload
from haizea_rm.simulation.replay import replay
from haizea_rm.simulation.report.comparison import Outcome, draw_comparison
from haizea_rm.simulation.report.runs import LOST, OVERHEAD, PROMISE, WORK, find_runs, read_run
from haizea_rm.simulation.report.schedule import draw_schedule
from haizea_rm.simulation.report.sizes import draw_sizes
from haizea_rm.simulation.report.style import FILLS, LINES, Period
from haizea_rm.simulation.report.timeline import queue_over_time, use_over_time
from tests.support.pool import best_effort

FILES = {
    "hosts.csv": "name,cpu,mem\na,1,1024\nb,1,1024\nc,2,4096\n",
    "leases.csv": """\
id,name,type,state,submit,runtime,numnodes,start,end,reason
1,w:1,BE,Done,0,200,2,0,400,
2,w:2,AR,Done,0,100,1,150,250,
3,w:3,BE,Done,0,5,1,100,305,
4,w:4,BE,Rejected,0,5,9,,,too wide
""",
    "allocations.csv": """\
lease,vm,kind,host,start,end,cpu,mem
1,1,run,a,0,100,1,1024
1,2,run,b,0,100,1,1024
1,1,suspend,a,100,120,1,1024
1,2,suspend,b,100,120,1,1024
3,1,lost,c,100,200,0.5,1024
2,1,run,c,150,250,1,1024
1,1,migrate,b,200,300,0,0
3,1,run,c,300,305,0.5,1024
1,1,run,a,300,400,1,1024
1,2,run,b,300,400,1,1024
""",
    "summary.json": '{"mean_slowdown": 16.25}',
}
EDGES = np.array([0.0, 100, 200, 300, 400])


def save(folder, change=lambda name, text: text):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_text(change(name, text))
    return folder


@pytest.fixture
def run(tmp_path):
    return read_run(save(tmp_path))


def boxes(figure):
    """Start, top, end and bottom."""
    shapes = [each for each in figure.axes[0].collections if type(each).__name__ == "PolyCollection"]
    return sorted(tuple(path.get_extents().extents) for each in shapes for path in each.get_paths())


def test_neighbouring_vms_are_one_box_and_those_that_share_a_host_are_stacked(run):
    assert boxes(draw_schedule(run, Period(0, 400), "x")) == [
        (0, 0, 100, 2),
        (100, 0, 120, 2),
        (100, 2, 200, 2.25),
        (150, 2.25, 250, 2.75),
        (300, 0, 400, 2),
        (300, 2, 305, 2.25),
    ]


def test_a_period_clips_the_schedule(run):
    assert boxes(draw_schedule(run, Period(210, 240), "x")) == [(210, 2, 240, 2.5)]
    assert boxes(draw_schedule(run, Period(260, 290), "x")) == []


def test_a_busy_schedule_is_wrapped_and_loses_nothing(run):
    holds = np.array([(n, WORK, 0, n * 100, n * 100 + 70, 1) for n in range(1300)], run.holds.dtype)
    figure = draw_schedule(run._replace(holds=holds), Period(0, 130_000), "x")
    paths = [path for axes in figure.axes for each in axes.collections[:-1] for path in each.get_paths()]
    assert len(figure.axes) == 3
    assert sum(np.ptp(path.vertices[:, 0]) for path in paths) == 1300 * 70


def test_use_is_a_share_of_all_cores(run):
    shares = {use: list(values * 4) for use, values in use_over_time(run, EDGES).items()}
    assert shares == {
        WORK: [2, 0, 0, 2.025],
        PROMISE: [0, 0.5, 0.5, 0],
        OVERHEAD: [0, 0.4, 0, 0],
        LOST: [0, 0.5, 0, 0],
    }


def test_the_queue_has_preempted_leases_and_no_rejected_ones(run):
    assert list(map(list, queue_over_time(run, EDGES))) == [[0, 1, 2, 0], [1, 0, 0, 0]]


def test_delay_and_slowdown_by_size(run):
    means = [list(axes.lines[1].get_ydata()) for axes in draw_sizes(run.scored(), "x").axes]
    assert means == [[300, 200], [300, 200], [30.5, 2], [30.5, 2]]


@pytest.mark.parametrize(("other", "scale"), [(2, "linear"), (0.1, "log")])
def test_a_comparison_is_logarithmic_where_values_span_decades(run, other, scale):
    runs = [Outcome("a", run.summary, run.scored()), Outcome("_b", {"mean_slowdown": other}, run.scored())]
    figure = draw_comparison(runs)
    assert figure.axes[0].get_xscale() == scale
    assert [text.get_text() for text in figure.axes[0].texts] == ["16.2", str(other)]
    assert [text.get_text() for text in figure.subfigs[1].legends[0].texts] == ["a", "_b"]


def test_nothing_is_told_by_colour_alone():
    assert len({line["marker"] for line in LINES}) == len({line["linestyle"] for line in LINES}) == len(LINES)
    assert len({(fill.hatch, sum(bytes.fromhex(fill.colour[1:])) > 384) for fill in FILLS.values()}) == 4


def test_runs_are_found_at_any_depth_and_named_apart(tmp_path):
    for name in "sweep/runs/n10", "sweep/runs/n9", "sweep/.unfinished/n11", "other/n9":
        save(tmp_path / name)
    save(tmp_path / "sweep/runs/broken", lambda name, text: "")
    warnings = []
    assert list(find_runs([tmp_path / "sweep"], warnings.append)) == ["n9", "n10"]
    assert ["broken is left out" in warning for warning in warnings] == [True]
    folders = [tmp_path / "sweep/runs/n9", tmp_path / "other", tmp_path / "other/n9"]
    assert list(find_runs(folders, warnings.append)) == ["sweep/runs/n9", "other/n9"]


def test_tables_that_a_spreadsheet_saved_again(tmp_path, run):
    def resave(name, text):
        header, _, rest = text.replace(",", ";").replace("\n", "\r\n").partition("\n")
        return f"\ufeff{header.upper()}\n{rest};;\r\n" if name.endswith(".csv") else text

    again = read_run(save(tmp_path / "again", resave))
    assert (again.leases, again.holds.tolist()) == (run.leases, run.holds.tolist())


def test_every_figure_of_a_summary_is_read_even_if_saved_as_text(tmp_path):
    job = Job(0, best_effort(60), 60)
    summary = replay([Workload([job])], load_config(None), tmp_path)
    as_text = {key.upper(): f" {value} " for key, value in summary.items()}
    (tmp_path / "summary.json").write_text(json.dumps(as_text | {"note": "first try"}))
    assert read_run(tmp_path).summary == summary


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("allocations.csv", "lost,c", "lost,d", "allocations.csv, line 6: 'd' is not known"),
        ("allocations.csv", "150,250,1,1024", "150", "line 7: has too few fields"),
        ("leases.csv", "Done,0,200", "Done,soon,200", "leases.csv, line 2: .*'soon'"),
        ("leases.csv", "submit", "arrival", "line 1: has no column submit"),
        ("hosts.csv", "a,1", "a,nan", "hosts.csv, line 2: .*number of cores"),
        ("summary.json", "}", "", "summary.json: is not a summary"),
        ("summary.json", "16.25", '"fast"', "summary.json: mean_slowdown: expected a number, not 'fast'"),
        ("summary.json", "16.25", '"1,625"', "summary.json: mean_slowdown: '1,625' has a comma"),
        ("summary.json", "16.25", "NaN", "summary.json: mean_slowdown: nan is out of range"),
        ("summary.json", "16.25", "-1", "summary.json: mean_slowdown: -1.0 is out of range"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, file, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_run(save(tmp_path, lambda name, text: text.replace(old, new) if name == file else text))
