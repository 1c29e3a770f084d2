"""Where a daemon with Haizea's settings keeps its state."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from haizea_rm.formats.config.file import Config
from haizea_rm.formats.legacy import HOME
from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.database import DatabaseUrl

log = logging.getLogger(__name__)


@contextmanager
def state_file(config: Config) -> Iterator[Path | DatabaseUrl]:
    """Also says what of the configuration a daemon cannot follow."""
    if config.simulation.hosts_from_workload and not config.hosts_given:
        raise InputError(
            "this configuration takes its hosts from a workload, as only a replay can: "
            "run `haizea --conf FILE`, or set `clock: real` in an INI file, or `hosts` in YAML"
        )
    for warning in config.warnings:
        log.warning("%s", warning)
    if config.simulation.workloads:
        log.warning("the workloads are not replayed: a daemon runs on the real clock")
    if config.simulation.keep_state:
        if config.state_folder == Path(os.path.expanduser(HOME)):
            config.state_folder.mkdir(mode=0o700, exist_ok=True)
        yield config.state
        return
    if config.driver.capabilities.real_hosts or config.auth != "none":
        raise InputError("simulation.keep_state: false needs the simulated driver, and `auth: none`")
    with TemporaryDirectory(prefix="haizea-") as folder:
        yield Path(folder, "haizea.db")
