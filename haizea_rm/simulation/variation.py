"""Workloads changed at random, from a seed, as the configuration's `simulation` says."""

from collections.abc import Sequence
from itertools import accumulate
from random import Random

from haizea_rm.formats.config.simulation import GivenImages, Simulation
from haizea_rm.model.request import LeaseType
from haizea_rm.model.workload import Job, Workload

_POPULAR_IMAGES = 0.2  # when skewed, this share of the images ...
_POPULAR_DEMAND = 0.7  # ... goes to this share of the leases


def varied(workloads: Sequence[Workload], simulation: Simulation) -> list[Workload]:
    """Each file and each change has its own draws, so that adding one leaves the others as they were."""
    changed = []
    for position, workload in enumerate(workloads):
        jobs = workload.jobs
        if simulation.images:
            jobs = _with_images(jobs, simulation.images, Random(f"images {position} {simulation.seed}"))
        if simulation.shift:
            jobs = _shifted(jobs, simulation.shift, Random(f"shift {position} {simulation.seed}"))
        changed.append(workload._replace(jobs=jobs))
    return changed


def _with_images(jobs: list[Job], images: GivenImages, random: Random) -> list[Job]:
    numbers = random.choices(
        range(1, images.count + 1), cum_weights=list(accumulate(_weights(images))), k=len(jobs)
    )
    return [with_image(job, f"image-{n}", images.size) for job, n in zip(jobs, numbers, strict=True)]


def _weights(images: GivenImages) -> list[float]:
    if images.popularity == "even":
        return [1] * images.count
    popular = max(1, round(images.count * _POPULAR_IMAGES))
    rest = images.count - popular
    return [
        _POPULAR_DEMAND / popular if rank < popular else (1 - _POPULAR_DEMAND) / rest
        for rank in range(images.count)
    ]


def with_image(job: Job, image: str, size: int) -> Job:
    roles = tuple(role._replace(image=image, image_size=0) for role in job.request.roles)
    return job._replace(request=job.request._replace(roles=roles, image=image, image_size=size))


def _shifted(jobs: list[Job], most: int, random: Random) -> list[Job]:
    # Of Random's methods, only random() is promised to give the same draws in every Python.
    return [
        job._replace(arrival=job.arrival + int(random.random() * (most + 1)))
        if job.request.type is LeaseType.BEST_EFFORT
        else job
        for job in jobs
    ]
