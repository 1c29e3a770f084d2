"""Follows the booking tutorial against a daemon whose clock the test sets, so the term really passes."""

import re
import subprocess
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.commands import ROOT, environment
from tests.support.daemon import PATIENCE

ZONE = ZoneInfo("Europe/Paris")
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
MOMENT = re.compile(r"\d\d:\d\d:(?!00)\d\d")  # with seconds, it depends on how fast the commands are typed
SHIFTED_CLOCK = """
import pathlib, time
real, uptime, shift = time.time, time.clock_gettime, pathlib.Path(__file__).with_name("shift")
time.clock_gettime = lambda clock: uptime(clock) + float(shift.read_text())
time.time = lambda: real() + float(shift.read_text())
"""


def _plain(output):
    """Node-hours are rounded, as the daemon notices each jump of the clock a second or two late."""
    return re.sub(r"\d+\.\d\d\b", lambda hours: str(round(float(hours[0]))), " ".join(output.split()))


class Site:
    def __init__(self, start_daemon, folder):
        self._folder = folder
        (folder / "sitecustomize.py").write_text(SHIFTED_CLOCK)
        self._set_clock(datetime(2090, 3, 6, 10, tzinfo=ZONE))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(folder), prepend=":")
            self.daemon = start_daemon({"timezone": ZONE.key})

    def live_until(self, day):
        """Each lease on the way starts and ends at its time."""
        until = datetime.fromisoformat(day).replace(tzinfo=ZONE)
        for lease in sorted(self.daemon.rpc.get_leases(), key=lambda lease: lease["starts_at"]):
            if datetime.fromisoformat(lease["ends_at"]) < until:
                for key, state in ("starts_at", "Active"), ("ends_at", "Done"):
                    self._set_clock(datetime.fromisoformat(lease[key]))
                    self.daemon.wait_for(lease["id"], state)
        self._set_clock(until)

    def follow(self, section):
        for line, shown in STEP.findall(section):
            result = subprocess.run(
                ["bash", "-c", f"{line} 2>&1"],
                env=environment(self.daemon.url),
                stdout=subprocess.PIPE,
                text=True,
                timeout=PATIENCE,
            )
            expected = ".{8}".join(map(re.escape, MOMENT.split(_plain(shown))))
            assert re.fullmatch(expected, _plain(result.stdout)), f"$ {line}\n{result.stdout}"
            assert bool(result.returncode) == shown.startswith("Error:"), line

    def _set_clock(self, moment):
        (self._folder / "next").write_text(str(moment.timestamp() - time.time()))
        (self._folder / "next").replace(self._folder / "shift")


def test_a_weekly_class_and_a_ci_job_go_as_the_page_says(start_daemon, tmp_path):
    page = (ROOT / "docs/tutorial/booking.md").read_text()
    before_term, first_week, after_term = re.split("^## (?:Run a CI job|After the term)", page, flags=re.M)
    site = Site(start_daemon, tmp_path)
    site.follow(before_term)
    site.live_until("2090-03-15 10:00")
    site.follow(first_week)
    site.live_until("2090-04-10 10:00")
    site.follow(after_term)

    leases = sorted(site.daemon.rpc.get_leases({"finished": True}), key=lambda lease: lease["starts_at"])
    assert [(lease["name"], lease["starts_at"][5:13], lease["state_name"]) for lease in leases] == [
        ("backup", "03-13T08", "Done"),
        ("class", "03-13T09", "Done"),
        ("", "03-15T10", "Cancelled"),
        ("class", "03-21T14", "Done"),
        ("class", "03-27T09", "Done"),
        ("class", "04-03T09", "Done"),
        ("marking", "04-04T08", "Done"),
    ]
