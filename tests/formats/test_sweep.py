from pathlib import Path

import pytest

from haizea_rm.formats.sweep.file import WorkloadFile, load_sweep
from haizea_rm.model.errors import InputError
from haizea_rm.model.resources import Resources
from haizea_rm.model.settings.scheduling import Imaging, Overheads, Suspension

EXPERIMENTS = Path(__file__).parents[2] / "etc/experiments"
FULL = """\
workloads:
  Large: {files: [a.swf, b.lwf], cpu: 2, mem: 4G}
config: sites/site.yaml
settings:
  overheads.boot: [5, 1m]
  network:
    slow:
    fast: {overheads: {network_rate: 100}, scheduling.migration: no}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sites").mkdir()
    Path("sites/site.yaml").write_text("Overheads: {Boot: 1, shutdown: 7}")
    Path("sites/bad.yaml").write_text("\noverheads: {boot: soon}")

    def load(text, data=None):
        Path("study.yaml").write_bytes(text.encode())
        return load_sweep(Path("study.yaml"), data)

    return load


def test_settings_are_laid_over_the_configuration_key_by_key(load):
    runs = load(FULL, Path("traces"))
    assert [(run.name, run.config.overheads, run.config.policy.migration) for run in runs] == [
        ("Large_boot-5_slow", Overheads(50, 50, 10, 5, 7), True),
        ("Large_boot-5_fast", Overheads(50, 50, 100, 5, 7), False),
        ("Large_boot-1m_slow", Overheads(50, 50, 10, 60, 7), True),
        ("Large_boot-1m_fast", Overheads(50, 50, 100, 60, 7), False),
    ]
    assert runs[3].labels == {"workload": "Large", "overheads.boot": "1m", "network": "fast"}
    size = Resources(200, 4096)
    assert runs[0].files == (
        WorkloadFile(Path("traces/a.swf"), size),
        WorkloadFile(Path("traces/b.lwf"), size),
    )


def test_a_file_as_people_save_it(load):
    text = FULL.replace("settings", "Settings").replace("overheads", "Overheads").replace("\n", "\r\n\r\n")
    assert load(f"\ufeff{text}") == load(FULL)


def test_listed_workloads_are_named_after_their_files(load):
    assert [run.name for run in load("workloads: [a.swf, [a.swf, b.lwf]]")] == ["a.swf", "a.swf+b.lwf"]


def test_no_value_is_the_default(load):
    [run] = load("workloads: a\nconfig: sites/site.yaml\nsettings: {overheads.boot: [~]}")
    assert (run.name, run.config.overheads.boot) == ("a_boot-default", 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: workloads: is required"),
        ("- a.swf", "line 1: expected keys with values"),
        ("workloads: []", "workloads: is empty"),
        ("workloads:\n  a:\n", "line 2: workloads.a: is required"),
        ("workloads: {a: []}", "workloads.a: expected at least one file"),
        ("workloads: [a, a]", "workloads[1]: 'a' is given twice"),
        ("workloads:\n  a: {files: a,\n    mem: lots}", "line 3: workloads.a.mem: expected a size"),
        ("workloads: a\nsetings: {}", "line 2: setings: unknown key; did you mean 'settings'?"),
        ("workloads: a\nconfig: none.yaml", "none.yaml: cannot be read"),
        ("workloads: a\nconfig: sites/bad.yaml", "bad.yaml, line 2: overheads.boot"),
        ("workloads: a\nconfig:\n  hosts: [{mem: 1}]", "line 3: config.hosts[0].mem: unknown key"),
        ("workloads: a\nsettings: [a]", "line 2: settings: expected keys with lists"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(InputError) as error:
        load(text)
    assert str(error.value).startswith("study.yaml")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("overheads.boot:\n  - 1\n  - soon", "line 6: settings.overheads.boot[1]: expected a duration"),
        ("overheads.bot: [1]", "line 4: settings.overheads.bot[0]: unknown key; did you mean 'boot'?"),
        ("overhead.boot: [1]", "overhead: unknown key; did you mean 'overheads'?"),
        ("vms:\n    real:\n      overheads: {boot: x}", "line 6: settings.vms.real.overheads.boot: expected"),
        ("overheads: {boot: [1, 2]}", "to vary one key, write overheads.boot: [...]"),
        ("hosts: [[{cpu: 1}]]", "give it a name"),
        ("overheads.boot: []", "has no values"),
        ("overheads.boot: [1, 1]", "has the same value twice"),
        ("Status: {a: {}}", "is already the name of a column"),
        (f"{'a.' * 30}a: [1]", "deeper than the limit"),
        (f"a: {list(range(101))}\n  b: {list(range(100))}", "makes 10100 runs; the limit is 10000"),
    ],
)
def test_a_mistake_in_the_settings_is_traced_to_its_source(load, settings, message):
    with pytest.raises(InputError) as error:
        load(f"workloads: a\nconfig: sites/site.yaml\nsettings:\n  {settings}")
    assert message in str(error.value)


def test_each_of_the_papers_configurations_adds_to_the_one_before():
    runs = load_sweep(EXPERIMENTS / "paper.yaml")
    assert len(runs) == 18
    vms, cached = Overheads(50, 50, 10, 10, 10, 5), Imaging(True, True, 20 * 1024)
    assert [
        (
            config.policy.suspension,
            config.overheads,
            config.imaging.transfers and config.imaging,
            config.simulation.images and config.simulation.images.popularity,
        )
        for config in [run.config for run in runs[:6]]
    ] == [
        (Suspension.NONE, Overheads(), False, None),
        (Suspension.ALL, Overheads(), False, None),
        (Suspension.ALL, vms, False, None),
        (Suspension.ALL, vms, Imaging(True, True, 0), "even"),
        (Suspension.ALL, vms, cached, "even"),
        (Suspension.ALL, vms, cached, "skewed"),
    ]
