import json
from pathlib import Path

import pytest

from haizea_rm.formats.workloads.workload import read_workload

DAY = 86400
TRACE = """\
0    -1    7200 3600 4 1   1024 0 a.img 600
0    5400  1800 1800 2 0.5 1024 0 a.img 600
3600 -1    600  600  1 1   1024 0 a.img 600
7200 -1    900  300  9 1   1024 0 a.img 600
"""
GENERATE = "workload generate --hosts 20 --span 10d --duration 2h-4h --vms 3-8 --notice 12h"


@pytest.fixture(autouse=True)
def trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("w.lwf").write_text(TRACE)


def rows(name):
    """Arrival, start, duration, run time and VMs."""
    return [
        (arrival, request.start, request.duration, runtime, request.numnodes)
        for arrival, request, runtime in read_workload(Path(name)).jobs
    ]


def test_describe(haizea):
    Path("site.yaml").write_text("hosts: [{name: 'n[1-2]', cpu: 4, memory: 4G}]")
    assert haizea("workload describe w.lwf -c site.yaml").stdout.splitlines() == [
        "Requests: 4: 1 reserved, 3 best effort",
        "Arrivals: 0s to 2h",
        "VMs:      1 to 9; median 2, mean 4, 90% up to 9",
        "Duration: 10m to 2h; median 15m, mean 43m45s, 90% up to 2h",
        "Run time: 5m to 1h; median 10m, mean 26m15s, 90% up to 1h",
        "Notice:   1h30m to 1h30m; median 1h30m, mean 1h30m, 90% up to 1h30m",
        "Work:     5.92 VM-hours, 5.42 core-hours",
        "Demand:   2.71 cores on average over 2h",
        "Load:     33.9% of the cores of 2 host(s)",
    ]
    twice = json.loads(haizea("workload describe w.lwf w.lwf --json").stdout)
    assert (twice["types"], twice["vm_hours"], twice["load"]) == ({"AR": 2, "BE": 6}, 11.83, None)


def test_convert_goes_from_swf_to_xml_and_on_to_text(haizea):
    Path("jobs.swf").write_text("7 5 0 600 4 -1 -1 4 900 -1 1 1 1 1 1 1 -1 -1\n")
    assert "as XML LWF" in haizea("workload convert jobs.swf --mem 2G -o jobs.xml").stderr
    assert haizea("workload convert jobs.xml").stdout.splitlines()[1:] == ['5 -1 900 600 4 1 2048 0 "" 0']


def test_cut_takes_a_reservation_by_its_start_and_starts_the_clock_anew(haizea):
    haizea("workload cut w.lwf --from 1h --to 2h -o cut.lwf")
    assert rows("cut.lwf") == [(0, 1800, 1800, 1800, 2), (0, None, 600, 600, 1)]


def test_scale(haizea):
    haizea("workload scale w.lwf --rate 200% --vms 1/4 --durations 1.5 -o scaled.lwf")
    assert rows("scaled.lwf") == [
        (0, None, 10800, 5400, 1),
        (0, 2700, 2700, 2700, 1),
        (1800, None, 900, 900, 1),
        (3600, None, 1350, 450, 2),
    ]


def test_a_deadline_moves_with_its_start_and_the_site_stays(haizea):
    nodes = '<nodes><node-set numnodes="1"><res type="CPU" amount="100"/><res type="Memory" amount="1"/>'
    nodes += "</node-set></nodes>"
    Path("d.xml").write_text(
        f'<lease-workload><site>{nodes}</site><lease-requests><lease-request arrival="100"><lease>{nodes}'
        '<start><exact time="200"/></start><duration time="50"/><deadline time="300"/></lease>'
        "</lease-request></lease-requests></lease-workload>"
    )
    haizea("workload scale d.xml --rate 2 --durations 3 -o scaled.lwf")
    haizea("workload cut scaled.lwf --from 20 -o cut.lwf")
    result = read_workload(Path("cut.lwf"))
    assert (rows("cut.lwf"), result.jobs[0].request.deadline) == ([(30, 80, 150, 150, 1)], 380)
    assert len(result.hosts) == 1


@pytest.mark.parametrize("share", [5, 30, 70])
def test_generated_reservations_have_their_share_and_shape_and_all_fit(haizea, share):
    haizea(f"{GENERATE} --share {share}% -o r.lwf")
    drawn = rows("r.lwf")
    work = sum(duration * vms for _, _, duration, _, vms in drawn)
    assert work == pytest.approx(share / 100 * 20 * 10 * DAY, abs=8 * 4 * 3600 / 2)
    for arrival, start, duration, _, vms in drawn:
        assert (start - arrival, 7200 <= duration <= 14400, 3 <= vms <= 8) == (DAY / 2, True, True)
        assert start + duration <= 10 * DAY
    Path("site.yaml").write_text("hosts: [{name: 'n[1-5]', cpu: 4, memory: 8G}]")
    assert json.loads(haizea("simulate r.lwf -c site.yaml --json").stdout)["reservations_done"] == len(drawn)
    by_config = haizea(f"{GENERATE.replace('--hosts 20', '-c site.yaml')} --share {share}")
    assert by_config.stdout == Path("r.lwf").read_text()


def test_the_seed_decides(haizea):
    first, again, other = (haizea(f"{GENERATE} --share 20 --seed {seed}").stdout for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("workload convert w.lwf -o ./w.lwf", "is the input"),
        ("workload scale w.lwf --rate 2 -o link.lwf", "is the input"),
        ("workload convert w.lwf -o out.swf", "only LWF"),
        ("workload convert w.lwf -o missing/out.lwf", "cannot write missing/out.lwf"),
        ("workload describe missing.lwf", "missing.lwf"),
        ("workload cut w.lwf --from 3h", "its last is at 2h"),
        ("workload cut w.lwf --from 2h --to 1h", "--to must be after --from"),
        ("workload scale w.lwf --rate 0", "--rate"),
        ("workload scale w.lwf --vms 1/0", "--vms"),
        ("workload scale w.lwf --vms 1,5", "has a comma"),
        ("workload scale w.lwf --rate 0.000001", "limit of 36500 days"),
        (f"{GENERATE} --share 0.2", "write 0.2% or 20%"),
        (f"{GENERATE} --share 120", "--share"),
        (f"{GENERATE} --share 100", "do not fit"),
        (f"{GENERATE} --share 0.001%", "less than one reservation"),
        (f"{GENERATE} --share 20 --vms 21", "the site holds 20"),
        (f"{GENERATE} --share 20 --vms 8-3", "--vms"),
        (f"{GENERATE} --share 20 --duration 2-4h", "both ends a unit"),
        (f"{GENERATE} --share 20 --span 13h", "at least the notice"),
        (f"{GENERATE} --share 20 --vms 1 --duration 1", "limit of 200000"),
    ],
)
def test_bad_input_is_one_message_and_harms_no_file(haizea, line, cause):
    Path("link.lwf").symlink_to("w.lwf")
    [message] = haizea(line, status=2).stderr.splitlines()
    assert cause in message
    assert (Path("w.lwf").read_text(), len(list(Path().iterdir()))) == (TRACE, 2)
