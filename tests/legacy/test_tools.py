from pathlib import Path

from haizea_rm.formats.workloads.workload import read_workload
from tests.support.commands import shell
from tests.support.legacy import SITE

# Field 10 is KB of memory, and field 15 the queue.
SWF = """\
; Version: 2.2
1 10 0 100 16 -1 -1 16 200 -1 1 1 1 1 1 1 -1 -1
2 4000 0 100 16 -1 -1 -1 200 2097152 1 1 1 1 1 1 -1 -1
3 4100 0 100 16 -1 -1 16 200 -1 1 1 1 1 3 1 -1 -1
4 4200 0 -1 16 -1 -1 16 200 -1 5 1 1 1 1 1 -1 -1
5 4300 0 300 8 -1 -1 8 200 -1 1 1 1 1 2 1 -1 -1
6 9000 0 100 16 -1 -1 16 200 -1 1 1 1 1 1 1 -1 -1
"""


def test_swf2lwf(run):
    Path("month.swf").write_text(SWF)
    Path("site.xml").write_text(SITE)
    flags = "-p false -f 00:01:00:00 -l 00:01:00:00 -q 1,2 -s 8 -n site.xml"
    assert "1 job(s) ask for no memory" in run(f"haizea-swf2lwf -i month.swf -o hour.lwf {flags}").stderr
    workload = read_workload(Path("hour.lwf"))
    assert len(workload.hosts) == 3
    assert [
        (arrival, runtime, request.name, request.numnodes, request.roles[0].size.mem, request.preemptible)
        for arrival, request, runtime in workload.jobs
    ] == [(400, 100, "hour.lwf:2", 2, 2048, False), (700, 200, "hour.lwf:5", 1, 1024, False)]
    run("haizea-swf2lwf -i month.swf -o all.lwf -p true -m 512")
    assert [job.request.roles[0].size.mem for job in read_workload(Path("all.lwf")).jobs] == [512] * 5
    assert "is not SWF" in run("haizea-swf2lwf -i day.lwf -o no.lwf -p true", 2).stderr


def test_lwf2xml(run):
    printed = run("haizea-lwf2xml -i day.lwf -o day.xml").stdout
    assert printed == Path("day.xml").read_text()
    assert [(job.arrival, job.request.start) for job in read_workload(Path("day.xml")).jobs] == [
        (0, None),
        (50, None),
        (100, 500),
    ]


def test_a_generator_says_what_to_use():
    result = shell("haizea-generate-configs -c multi.conf -d configs")
    assert result.returncode == 2
    assert "haizea-generate-configs is not carried over: `haizea sweep" in result.stderr
