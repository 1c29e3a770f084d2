"""Files as editors, web pages and spreadsheets leave them."""

import pytest

from haizea_rm.formats.files.yamlfile import open_yaml
from haizea_rm.formats.values.basic import parse_label
from haizea_rm.formats.workloads.workload import read_workload
from haizea_rm.model.errors import InputError
from haizea_rm.model.resources import Resources
from haizea_rm.simulation.report.runs import read_run
from tests.simulation.test_report import save


def document(tmp_path, text):
    (tmp_path / "y").write_text(text, "utf-8")
    with open_yaml(tmp_path / "y") as root:
        return root


def test_yaml_with_tabs_and_no_break_spaces_that_mean_nothing(tmp_path):
    text = "a: x\xa0y\n\t\n\t# note\nb:\t2\nc: |\n  \xa0z\n"
    assert document(tmp_path, text) == {"a": "x\xa0y", "b": "2", "c": "\xa0z\n"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("roles:\n- name: a\n\xa0\xa0cpu: 2\n", "line 3: has a no-break space"),
        ("workloads:\n  day:\xa0a.lwf\n", "line 2: has a no-break space"),
        ("a:\xa01\nb: 2\n", "line 1: has a no-break space"),
        ("Our site\n\na: 1\n", "line 1: expected `key: value`.*'Our site'"),
        ("a: 1\nb:2\nc: 3\n", "line 2: expected `key: value`, with a space"),
        ("```yaml\na: 1\n```\n", "line 1: is a Markdown fence"),
    ],
)
def test_yaml_errors_name_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        document(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "image"),
    [
        ('0 -1 60 60 1 1 512 0 "lab #2.img" 700 # a note', "lab #2.img"),
        ('0,-1,60,60,1,1,512,0,"lab, old.img",700 # a note', "lab, old.img"),
        ('"; a, b",,\n' * 20 + '"",""\n"0","-1","60","60","1","1","512","0","a","700"', "a"),
        ("# first file\n\ufeff0 -1 60 60 1 1 512 0 a 700", "a"),
    ],
)
def test_quotes_and_comments_in_a_row(tmp_path, text, image):
    (tmp_path / "w").write_text(text, "utf-8")
    workload = read_workload(tmp_path / "w")
    assert [(job.request.image, job.request.image_size) for job in workload.jobs] == [(image, 700)]
    assert not workload.warnings


def test_an_accent_in_two_parts_is_the_same_tag():
    assert parse_label("CAFE\u0301") == "caf\xe9"


def test_disk_is_printed_with_its_unit():
    assert (
        str(Resources(100, 512, (("disk", 10240), ("gpu", 1)))) == "1 core, 512 MB, 10240 MB of disk, 1 gpu"
    )


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", " , ") + " \n",
        lambda text: text.replace("BE,Done", "be,DONE").replace("run,", "Run,"),
        lambda text: "sep=,\nMarch results\n\n" + text,
        lambda text: text.replace(",", ";").replace("0.5", "0,5").replace(";100;", ";100,00;"),
    ],
)
def test_results_that_were_saved_again(tmp_path, resave):
    clean = read_run(save(tmp_path / "clean"))
    again = read_run(save(tmp_path, lambda name, text: resave(text) if name.endswith(".csv") else text))
    assert (again.leases, again.holds.tolist()) == (clean.leases, clean.holds.tolist())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("AR,Done", "AR,Finished", "leases.csv, line 3: 'finished' is not known"),
        ("Done,0,200", "Done,0,2.000", "leases.csv, line 2: .*'2.000' is not a whole number"),
        ("c,2,4096\n", "c,2,4096\nTotal,4,6144\n", "hosts.csv: ends in a row of totals"),
    ],
)
def test_results_that_would_be_misread(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_run(save(tmp_path, lambda name, text: text.replace(old, new)))
