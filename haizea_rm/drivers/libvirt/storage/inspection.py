"""A look at each image of the repository, for `haizea check`."""

from collections.abc import Iterator

from haizea_rm.drivers.interface import DriverError, Inspection
from haizea_rm.drivers.libvirt.storage.repository import find_image, image_names


def inspect_images(repository: str) -> Iterator[Inspection]:
    try:
        names = image_names(repository)
    except DriverError as error:
        yield Inspection("images", str(error), ok=False)
        return
    if not names:
        yield Inspection("images", f"there are none: put raw or qcow2 files in {repository}", ok=False)
    for name in names:
        try:
            image = find_image(repository, name)
            yield Inspection(f"image {name}", f"{image.disk_format}, {image.size} MB")
        except DriverError as error:
            yield Inspection(f"image {name}", str(error), ok=False)
