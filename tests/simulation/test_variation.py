from collections import Counter

import pytest

from haizea_rm.formats.config.file import parse_config
from haizea_rm.model.errors import InputError
from haizea_rm.model.request import LeaseType, Request, Role
from haizea_rm.model.resources import Resources
from haizea_rm.model.workload import Job, Workload
from haizea_rm.simulation.variation import varied

ROLES = (Role("", 1, Resources(100, 1024), image="own.img", image_size=600),)
QUEUED = Workload([Job(1000, Request(LeaseType.BEST_EFFORT, 60, ROLES), 60)] * 3000)
BOOKED = Workload([Job(1000, Request(LeaseType.RESERVATION, 60, ROLES, 1000), 60)] * 20)


@pytest.fixture
def vary(tmp_path):
    return lambda *workloads, **keys: varied(
        workloads, parse_config({"simulation": keys}, tmp_path).simulation
    )


def test_nothing_changes_unless_it_is_asked_for(vary):
    assert vary(QUEUED, BOOKED, seed=3) == [QUEUED, BOOKED]


def test_only_best_effort_work_is_shifted(vary):
    queued, booked = vary(QUEUED, BOOKED, shift="1m")
    assert {job.arrival for job in queued.jobs} == set(range(1000, 1061))
    assert booked == BOOKED


@pytest.mark.parametrize(("popularity", "share"), [("even", 7 / 37), ("skewed", 0.7)])
def test_the_share_of_the_seven_first_images(vary, popularity, share):
    [workload] = vary(QUEUED, images={"count": 37, "size": "4G", "popularity": popularity})
    uses = Counter(job.request.image for job in workload.jobs)
    assert len(uses) == 37
    assert sum(uses[f"image-{n}"] for n in range(1, 8)) / uses.total() == pytest.approx(share, abs=0.03)


def test_a_given_image_replaces_a_leases_own(vary):
    [workload] = vary(BOOKED, images={"count": 1, "size": "4G", "popularity": "skewed"})
    [request] = {job.request for job in workload.jobs}
    assert (request.image_size, request.roles[0].image, request.roles[0].image_size) == (4096, "image-1", 0)


def test_the_seed_alone_decides(vary):
    images = {"count": 5, "size": 1}
    [first] = vary(QUEUED, seed=1, shift=60, images=images)
    assert first == vary(QUEUED, BOOKED, seed=1, shift=60, images=images)[0]
    assert first != vary(QUEUED, seed=2, shift=60, images=images)[0]
    assert [job.arrival for job in first.jobs] == [
        job.arrival for job in vary(QUEUED, seed=1, shift=60)[0].jobs
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"images": {"count": 3}}, "simulation.images.size: is required"),
        ({"images": {"count": 0, "size": 1}}, "simulation.images.count: expected a whole number from 1"),
        ({"shift": "2d"}, "simulation.shift: '2d' is longer than the limit"),
    ],
)
def test_mistakes(vary, keys, message):
    with pytest.raises(InputError, match=message):
        vary(**keys)
