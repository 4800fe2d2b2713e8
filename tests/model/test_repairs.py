import subprocess

from krepro.model.folder import Folder
from krepro.model.repairs import Regenerate, Variable, command


def test_a_shell_gets_back_the_words_of_a_command():
    words = ["a b", "$HOME", "it's", "`x`;"]
    repair = command("printf", "%s\\n", *words, then=command("echo", Variable("KEY")))
    output = subprocess.check_output(str(repair), shell=True, text=True, env={"KEY": "my  key"})
    assert output.splitlines() == [*words, "my  key"]


def test_a_regeneration_selects_only_its_folders():
    folders = (Folder("rocke/a", "gfx942"), Folder("flydsl/b", "gfx942"))
    assert (
        str(Regenerate(folders, is_fresh=True))
        == "snakemake regen --config ops=a,b targets=gfx942 fresh=true"
    )
    assert str(Regenerate(then_pack=True)) == "snakemake"
