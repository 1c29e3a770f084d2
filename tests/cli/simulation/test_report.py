import re
import shutil
import sys
from base64 import b64decode
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from haizea_rm.simulation.report import page

HOSTILE = "<script>$\\bad{$ & 中"


@pytest.fixture(autouse=True)
def results(haizea, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("<b>.lwf").write_text(
        "0 -1 900 800 2 4 1024 0 a 0\n0 300 60 60 4 4 1024 0 a 0\n0 9 9 9 99 1 1 0 a 0\n"
    )
    haizea("simulate '<b>.lwf' -o runs/first")


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_the_page_is_whole_and_names_stay_text(haizea):
    shutil.copytree("runs/first", f"runs/{HOSTILE}")
    assert "7 in charts" in haizea("report runs --charts charts").stdout
    html = Path("report.html").read_text()
    assert ("<script" in html, "<b>" in html) == (False, False)
    assert f"<h2>{escape(HOSTILE)}</h2>" in html
    assert "<td>&lt;b&gt;.lwf:3</td><td>Rejected</td>" in html
    assert {link.partition(",")[0] for link in re.findall(r'(?:src|href)="([^#].*?)"', html)} == {
        "data:image/svg+xml;base64"
    }
    embedded = [b64decode(data) for data in re.findall(r'base64,(.*?)"', html)]
    assert sorted(embedded) == sorted(path.read_bytes() for path in Path("charts").iterdir())
    assert HOSTILE in texts(Path("charts/side-by-side.svg").read_bytes())
    assert {"node1", "node4"} < set(texts(Path("charts/first-schedule.svg").read_bytes()))


def test_a_zoom_gives_the_same_bytes_each_time_and_pngs_to_print(haizea):
    haizea("report runs/first --from 4m --to 7m -o one.html --charts charts --format PNG")
    haizea("report runs/first --from 4m --to 7m -o new/two.html")
    assert Path("one.html").read_bytes() == Path("new/two.html").read_bytes()
    schedule = b64decode(re.search(r'base64,(.*?)"', Path("one.html").read_text())[1])
    times = [text for text in texts(schedule) if re.fullmatch(r"\d+m", text)]
    assert times == ["4m", "5m", "6m", "7m"]
    with Image.open("charts/first-use.png") as picture:
        assert picture.width == 2000


def test_a_run_in_which_nothing_ran_and_runs_past_the_limit(haizea, monkeypatch):
    Path("wide.lwf").write_text("0 -1 9 9 99 1 1 0 a 0\n")
    haizea("simulate wide.lwf -o runs/empty")
    monkeypatch.setattr(page, "MAX_DRAWN", 1)
    assert "Only the first 1 of 2 runs" in haizea("report runs --charts charts").stderr
    names = sorted(path.stem for path in Path("charts").iterdir())
    assert names == ["empty-schedule", "empty-use", "side-by-side"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing", "missing: does not exist"),
        ("runs/first/leases.csv", "is not a folder"),
        ("nothing", "holds no results"),
        ("runs -o runs/first/leases.csv", "end its name in .html"),
        ("runs --from 1d", "nothing happens from 1d on"),
        ("runs --to soon", "--to"),
    ],
)
def test_bad_input_is_one_message(haizea, arguments, cause):
    Path("nothing").mkdir()
    [message] = haizea(f"report {arguments}", status=2).stderr.splitlines()
    assert cause in message
    assert not Path("report.html").exists()


def test_without_matplotlib_it_says_what_to_install(haizea, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "haizea_rm[charts]" in haizea("report runs", status=2).stderr
