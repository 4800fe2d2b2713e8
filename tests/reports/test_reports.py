from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import Folder
from krepro.model.repairs import Advice, Regenerate, pull, regenerate
from krepro.reports.findings import as_lines, merged_repairs
from krepro.reports.wording import printable

A, B = Folder("rocke/a b", "gfx942"), Folder("rocke/c", "gfx950")


def merged(*repairs):
    findings = [Finding(Code.DATA_MISSING, "path", "message", repair) for repair in repairs]
    return list(map(str, merged_repairs(findings)))


def test_pulls_become_one_command_and_so_do_regenerations():
    assert merged(pull(A), Advice("dvc pull, perhaps"), pull(B), pull(A)) == [
        "dvc pull 'rocke/a b/gfx942.dvc' rocke/c/gfx950.dvc",
        "dvc pull, perhaps",
    ]
    assert merged(regenerate(B), Regenerate()) == ["snakemake regen"]
    assert len(merged(regenerate(A), regenerate(B), regenerate(B, is_fresh=True))) == 2


def test_a_warning_has_its_repair_beside_it():
    lines = as_lines([warning(Code.NO_SOURCE, "op", "was imported", Advice("ask"))])
    assert list(lines) == ["warning[no-source] op: was imported; ask"]


def test_a_name_cannot_control_the_terminal():
    assert printable("é\x1b[2J\n") == "é\\x1b[2J\n"
