import csv
import io

from support import SCALE

OP = "rocke/k"


def test_a_diff_lists_each_change_and_its_cause_in_every_format(built):
    (built / SCALE / "half_factor.py").rename(built / SCALE / "=cmd|x.py")
    built.write(f"{SCALE}/half_factor.py", f"VALUE = len(open('{SCALE}/=cmd|x.py').read())\n")
    built.edit(
        f"{SCALE}/kernel.py",
        "def scale(data: fx.Pointer)",
        "def scale(data: fx.Pointer, n: fx.Int32)",
    )
    built.edit(f"{SCALE}/kernel.py", "scale(data).launch", "scale(data, fx.Int32(1)).launch")
    built.edit(f"{SCALE}/op.yaml", ", gfx12-generic", "")
    built.append(f"{SCALE}/op.yaml", "  - {dtype: f32, n: 128}\n")
    built.regenerate()
    built.commit()

    result = built.krepro("diff", "HEAD~", "HEAD", "--json").json
    assert [result[key] for key in ("added", "removed", "changed", "abi_changed")] == [1, 2, 2, 2]
    changed = {row["name"]: row for row in result["objects"] if row["change"] == "changed"}
    assert changed["scale_f32_n64"]["cause"] == f"{SCALE}/kernel.py"
    assert "half_factor.py" in changed["scale_f16_n64"]["cause"]
    assert "arguments 1 -> 2" in changed["scale_f32_n64"]["abi"]
    assert changed["scale_f32_n64"]["vgprs_before"] > 0
    assert built.krepro("diff", "HEAD~", "--json").json["objects"] == result["objects"]

    assert "ABI changes" in built.krepro("diff", "HEAD~...HEAD").out
    markdown = built.krepro("diff", "HEAD~", "--format", "markdown").out
    assert "=cmd&#124;x.py" in markdown and "| VGPRs |" in markdown
    rows = list(csv.DictReader(io.StringIO(built.krepro("diff", "HEAD~", "--format", "csv").out)))
    assert [row["vgprs_before"] for row in rows if row["change"] == "added"] == [""]


def test_a_comment_moves_the_pointer_but_no_object(built):
    assert "0 added, 0 removed, 0 changed" in built.krepro("diff", "HEAD").out
    built.append(f"{SCALE}/kernel.py", "# a remark\n")
    built.regenerate()
    result = built.krepro("diff", "HEAD", "--json").json
    assert (result["objects"], result["same_objects"][f"{SCALE}/gfx942"]) == (
        [],
        f"{SCALE}/kernel.py",
    )


def test_an_unknown_revision_is_bad_usage(pristine):
    outcome = pristine.krepro("diff", "nonesuch")
    assert outcome.code == 2 and "no commit 'nonesuch'" in outcome.err


def test_a_diff_says_that_its_later_side_is_stale(tiny):
    assert tiny.krepro("diff", "HEAD", "--json").json["warnings"] == []
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    for layout in ("terminal", "markdown", "csv", "json"):
        assert "is stale" in tiny.krepro("diff", "HEAD", "--format", layout).text
    tiny.commit()
    tiny.sh("git checkout -q HEAD~1")
    assert "is stale" in tiny.krepro("diff", "HEAD", "main").out
    assert "is stale" not in tiny.krepro("diff", "main", "HEAD").out
