"""Another project's tuning table can supply an op's rows without being edited."""

import pytest

from krepro.errors import FormatError
from support import SCALE

TUNED = """\
Tuned on Monday
,gfx,libtype,M,N,type,time (us),errRatio
0,gfx942,flydsl,1,64,f16,3.2,0.0%
1,gfx942,flydsl,8,64,f16,Null,0
2,gfx942,ck,8,128,f16,1,0
3,gfx12-generic,flydsl,8,64,f16,4.0,0
4,gfx942,flydsl_v2,8,256,f32,4.0,0
"""
KEYS = "where: {libtype: flydsl*}, rename: {gfx: targets, N: n, type: dtype}, merge: true"


def read_rows(project, keys):
    project.write(f"{SCALE}/tuned.csv", TUNED)
    project.edit(
        f"{SCALE}/op.yaml", "{dtype: [f16, f32], n: 64}", f"table: {{file: tuned.csv, {keys}}}"
    )
    op = project.workspace.ops[SCALE]
    rows = {}
    for target in op.targets:
        rows[target] = [instance.row for instance in op.instances_for(target)]
    return rows


@pytest.mark.parametrize("choice", ["columns: []", "ignore: ['', M, time (us), errRatio]"])
def test_rows_are_picked_renamed_and_merged(unbuilt, choice):
    assert read_rows(unbuilt, f"{KEYS}, {choice}") == {
        "gfx942": [{"dtype": "f16", "n": 64}, {"dtype": "f32", "n": 256}],
        "gfx12-generic": [{"dtype": "f16", "n": 64}],
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("merge: true", "merge: false", "`merge: true`"),
        ("libtype:", "lib:", "has no column 'lib'"),
        ("flydsl*", "asm", "no row of .* fits"),
        ("N: n", "N: n, M: n", "two columns give the field n"),
        ("gfx: targets", "gfx: priority", "priority must be a whole number"),
        ("merge:", "merg:", "did you mean 'merge'"),
    ],
)
def test_a_mistake_in_the_table_setting_is_explained(unbuilt, old, new, message):
    with pytest.raises(FormatError, match=message):
        read_rows(unbuilt, KEYS.replace(old, new) + ", columns: []")
