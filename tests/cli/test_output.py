from operator import itemgetter

from haizea_rm.cli.output import print_fields, print_table, warn

COLUMNS = {"Name": itemgetter(0), "Owner": itemgetter(1), "Note": itemgetter(2)}
HOSTILE = "[bold]a[/] :smile: \x1b[2J\r\u202e"
HARMLESS = "[bold]a[/] :smile: ?[2J??"


def test_a_table_lines_up_wide_letters_and_drops_empty_columns(capsys):
    print_table(COLUMNS, [("研究室", "", 0), ("lab", "", "")])
    assert capsys.readouterr().out.splitlines() == ["Name    Note", "研究室  0", "lab     -"]


def test_a_narrow_terminal_loses_nothing(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    print_table(COLUMNS, [("n" * 200, "ana", "x")])
    assert capsys.readouterr().out.splitlines()[1].split() == ["n" * 200, "ana", "x"]


def test_fields_skip_what_is_empty_and_indent_lists(capsys):
    print_fields({"Id": 0, "Name": "", "Runs": [], "VMs": ["one", "two"]})
    assert capsys.readouterr().out.splitlines() == ["Id:  0", "VMs: one", "     two"]


def test_text_stays_text(capsys):
    print_table(COLUMNS, [(HOSTILE + "\n", "", "")])
    print_fields({"Name": HOSTILE + "\n"})
    warn(HOSTILE)
    assert capsys.readouterr() == (f"Name\n{HARMLESS}?\nName: {HARMLESS}?\n", f"{HARMLESS}\n")
