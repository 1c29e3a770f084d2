"""Haizea's files, small enough to work out by hand."""

import csv
from pathlib import Path

SETTINGS = {
    "general": {"mode": "simulated", "persistence-file": "none"},
    "scheduling": {
        "backfilling": "off",
        "suspension": "all",
        "suspend-rate": 50,
        "resume-rate": 50,
        "policy-preemption": "ar-preempts-everything",
    },
    "simulation": {
        "clock": "simulated",
        "starttime": "2010-03-01 08:00:00",
        "resources": "2 CPU:100 Memory:1000",
        "imagetransfer-bandwidth": 80,
    },
    "accounting": {
        "datafile": "results/day.dat",
        "probes": "ar immediate best-effort cpu-utilization disk-usage",
    },
    "tracefile": {"tracefile": "day.lwf"},
}
REAL_CLOCK = {
    "general": {"listen": "127.0.0.1:0"},
    "simulation": {"clock": "real", "starttime": None},
    "tracefile": {"tracefile": None},
}

# Saving or restoring a VM takes 20 s. The first lease runs to 480 and from 720 to 1240, around the
# reservation; the second waits for it.
LONG = "0 -1 1000 1000 2 1 1000 0 a.img 300\n"
SHORT = "50 -1 100 100 1 1 1000 0 b.img 100\n"
RESERVATION = "100 500 200 200 2 1 1000 0 c.img 500\n"
DAY = LONG + SHORT + RESERVATION

SITE = """<site><resource-types names="CPU Memory"/><nodes>
<node-set numnodes="2"><res type="CPU" amount="100"/><res type="Memory" amount="1000"/></node-set>
<node-set numnodes="1"><res type="CPU" amount="250"/><res type="Memory" amount="4000"/></node-set>
</nodes></site>"""


def ini(*changes, **sections):
    """SETTINGS with changes; None removes an option."""
    merged = {name: dict(options) for name, options in SETTINGS.items()}
    for change in (*changes, sections):
        for name, options in change.items():
            merged.setdefault(name, {}).update(options)
    return "".join(
        f"[{name}]\n" + "".join(f"{key}: {value}\n" for key, value in options.items() if value is not None)
        for name, options in merged.items()
    )


def lease(start="", vms=1, more="", res=""):
    return f"""<lease id="99" preemptible="true">
  <nodes><node-set numnodes="{vms}">
    <res type="CPU" amount="50"/><res type="Memory" amount="512"/>{res}
  </node-set></nodes>
  <start>{start}</start><duration time="1:02:00:00.00"/>{more}
  <software><disk-image id="lab &amp; class.img" size="800"/></software>
</lease>"""


def runs(out="out"):
    """Each lease's state, start and end."""
    rows = csv.DictReader(Path(out, "leases.csv").read_text().splitlines())
    return [(row["state"], *(int(row[key]) for key in ("start", "end") if row[key])) for row in rows]
