"""Past a limit the refusal names it, and comes before the rest of the file is held."""

import gzip
import os
from itertools import chain, repeat

import pytest

from haizea_rm.formats.files import textfile
from haizea_rm.formats.files.table import Table
from haizea_rm.formats.files.textfile import MB, read_text
from haizea_rm.formats.files.yamlfile import open_yaml
from haizea_rm.formats.values import hostnames
from haizea_rm.formats.workloads import lwf_xml
from haizea_rm.formats.workloads.workload import read_workload
from haizea_rm.model.errors import InputError
from tests.formats.workloads.test_workload import LWF, SWF, XML


@pytest.mark.parametrize(
    ("start", "endless", "message"),
    [
        ('<lease-workload name="', "a", "a tag or comment is longer than the limit of 1 MB"),
        ("<lease-workload><attributes>", "<attr/>", "<attributes> .* limit of 20000 elements"),
        ("<lease-workload>", "<site>", "'site' does not belong here"),
    ],
)
def test_endless_xml(start, endless, message):
    with pytest.raises(InputError, match=message):
        lwf_xml.parse(chain([start], repeat(endless * 10_000)), "w")


def test_an_endless_row():
    with pytest.raises(InputError, match="line 2: is longer than the limit of 2000"):
        Table(chain(["# a note\n"], repeat("1 ")))


def test_requests_that_were_read_do_not_count_as_held(monkeypatch):
    monkeypatch.setattr("haizea_rm.formats.files.xmlfile.MAX_ELEMENTS", 30)
    requests = XML[XML.index("<lease-request ") : XML.index("</lease-requests>")]
    assert len(lwf_xml.parse([XML.replace(requests, requests * 5)], "w").jobs) == 15


@pytest.mark.parametrize("text", [SWF, f"# {'x' * 3000}\n{LWF}", XML], ids=["swf", "lwf", "xml"])
def test_where_pieces_end_changes_nothing(tmp_path, monkeypatch, text):
    path = tmp_path / "w"
    path.write_text(f"\n \n\n\n{text}", newline="\r\n")
    whole = read_workload(path)
    monkeypatch.setattr(textfile, "PIECE", 3)
    assert read_workload(path) == whole
    path.write_bytes(b"\n" * 9 + b"caf\xe9")
    with pytest.raises(InputError, match="line 10: is not UTF-8"):
        read_workload(path)


def test_a_pipe_and_joined_gzip_files(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(b"a\r") + gzip.compress(b"\nb"))
    os.close(writing)
    assert read_text(tmp_path / f"/dev/fd/{reading}", MB) == "a\nb"
    os.close(reading)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"a: &a {'[' * 15}{']' * 15}\nb: {'[' * 15}*a{']' * 15}", "line 2: is nested deeper than the limit"),
        ("a: " + "[" * 5000, "line 1: is nested deeper than the limit of 20"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 200}]", "line 2: has more than the limit of 200000 values"),
        ("".join(f"- &a{number} x\n" for number in range(10_001)), "limit of 10000 anchors"),
    ],
    ids=["deep alias", "deep", "long alias", "anchors"],
)
def test_yaml(tmp_path, text, message):
    (tmp_path / "y").write_text(text)
    with pytest.raises(InputError, match=message), open_yaml(tmp_path / "y"):
        pass


def test_hosts_are_counted_before_any_is_named(monkeypatch):
    monkeypatch.delattr(hostnames, "_expand")
    with pytest.raises(InputError, match="limit of 100000 hosts"):
        hostnames.parse_host_list(["a[1-99999]", "b[1-2]"])


def test_a_range_of_few_hosts_far_apart():
    with pytest.raises(InputError, match="range too large"):
        hostnames.parse_host_names("a[1-999999999999/99999999999]")
