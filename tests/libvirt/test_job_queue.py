import threading
from concurrent.futures import ThreadPoolExecutor

from haizea_rm.drivers.libvirt.connection.job_queue import JobQueue
from tests.support.daemon import PATIENCE


class Job:
    def __init__(self, urgent=False):
        self.urgent = urgent
        self.over, self.waits, self.allowed = (threading.Event() for _ in range(3))

    def check(self):
        self.waits.set()

    def allow(self, _):
        self.allowed.set()


def take_turn(queue, job, order):
    with queue.turn(job):
        order.append(job)


def test_urgent_jobs_go_first_and_the_others_in_order():
    queue, order, jobs = JobQueue(), [], [Job(), Job(), Job(urgent=True), Job(), Job(urgent=True)]
    with ThreadPoolExecutor(len(jobs)) as threads, queue.turn(Job()):
        for job in jobs:
            threads.submit(take_turn, queue, job, order)
            assert job.waits.wait(PATIENCE)
    assert [jobs.index(job) for job in order] == [2, 4, 0, 1, 3]


def test_a_reserved_place_is_for_urgent_jobs_and_the_others_get_their_wait_back():
    queue, order, ordinary, urgent = JobQueue(2, reserved=1), [], Job(), Job(urgent=True)
    with ThreadPoolExecutor() as threads, queue.turn(Job()):
        threads.submit(take_turn, queue, ordinary, order)
        assert ordinary.allowed.wait(PATIENCE)
        take_turn(queue, urgent, order)
    assert order == [urgent, ordinary]
