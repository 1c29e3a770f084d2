"""`python -m tests.browser.screenshots` makes the README's picture.

Given a folder, it fills that with every page instead: of an empty, a busy and a 10,000-host site, at desk and
phone width, in light and dark.
"""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.bench.booking import HOSTS
from tests.bench.calendar import fill_large_site
from tests.browser.sites import DESK, LAB, PHONE, chromium, day, fill_lab, sign_in
from tests.support.commands import ROOT
from tests.support.daemon import Daemon

SITES = {
    "empty": ({}, lambda daemon: None, ["/"]),
    "busy": (
        LAB,
        fill_lab,
        ["/", "/?view=day", "/?view=month", "/leases/6", "/queue", "/hosts", "/hosts/node1", "/feeds"],
    ),
    "large": (
        {"hosts": HOSTS},
        lambda daemon: fill_large_site(daemon.rpc),
        ["/", "/?hosts=node00001..node00020"],
    ),
}


@contextmanager
def site(config, fill):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), config)
        try:
            fill(daemon)
            yield daemon
        finally:
            daemon.kill()


def for_the_readme(browser):
    with site(LAB, fill_lab) as daemon:
        page = browser.new_page(**DESK)
        sign_in(page, daemon, "alice")
        legend = page.locator(".legend").bounding_box()
        clip = {
            "x": 0,
            "y": 0,
            "width": DESK["viewport"]["width"],
            "height": legend["y"] + legend["height"] + 14,
        }
        page.screenshot(path=ROOT / "docs/images/calendar.png", clip=clip, full_page=True)


def of_site(browser, folder, name):
    config, fill, paths = SITES[name]
    with site(config, fill) as daemon:
        for device, screen in ("desk", DESK), ("phone", PHONE):
            page = browser.new_page(**screen)
            if config is LAB:
                sign_in(page, daemon, "op" if device == "phone" else "alice")
            for number, path in enumerate([*paths, f"/book?start={day(3, '10:00')}&numnodes=30&cpu=2"]):
                page.goto(daemon.url + path, wait_until="networkidle" if "book" in path else "load")
                for scheme in "light", "dark":
                    page.emulate_media(color_scheme=scheme)
                    page.screenshot(path=folder / f"{name}-{number}-{device}-{scheme}.png")
            page.close()


if __name__ == "__main__":
    with chromium() as started:
        if sys.argv[1:]:
            for wanted in sys.argv[2:] or SITES:
                of_site(started, Path(sys.argv[1]), wanted)
        else:
            for_the_readme(started)
