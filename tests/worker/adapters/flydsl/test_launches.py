from dataclasses import replace

from krepro.common.expression import substitute
from krepro.model import lock_file
from krepro.model.folder import Folder
from krepro.model.old_formats import QUIRKS_BY_LOCK_VERSION

OP = "flydsl/launchers"
KERNEL = f"{OP}/kernel.py"


def launches(project, name):
    return project.krepro("trace", name, "--json").only_object["launches"]


def test_names_types_and_sizes_are_those_of_the_launcher(launchers):
    (launch,) = launches(launchers, "arithmetic")
    assert launch["arguments"] == [
        ["x", "ptr"],
        ["x_layout", [["shape0", "i32"], ["shape1", "i32"], ["stride0", "i64"]]],
        ["fixed", "ptr"],
        ["n", "i32"],
        ["flags", "u32"],
        ["gain", "f32"],
    ]
    assert (launch["grid"][0], launch["block"]) == ("(x_layout.shape0 + 6) // 7", [64, 2, 1])
    assert (launch["dynamic_lds"], launch["host"]) == ("n * 4", [["batches", "i32"]])
    assert launch["passed"] == [["flags", "n * 2"], ["gain", "5.000000e-01"]]
    assert "dynamic_lds n * 4" in launchers.krepro("trace", "arithmetic").out


def test_a_condition_is_read_and_a_loop_is_reported(launchers):
    conditions = [launch["when"] for launch in launches(launchers, "condition")]
    assert conditions == ["n > 3", "(n > 3) == 0"]
    (launch,) = launches(launchers, "loop")
    assert (launch["grid"], launch["in_a_loop"], launch["block"]) == (None, True, [64, 1, 1])
    (in_a_loop,) = launchers.last_regeneration["warnings"]
    assert "loop: its launch lacks `grid`, as the launcher uses a value of a loop" in in_a_loop


def test_a_builder_that_raises_after_its_launcher_fails_and_is_told_how_to_stop(launchers):
    launchers.edit(KERNEL, "with stop_after_launch():", "if True:")
    cause = launchers.compile(names=["then_fails"])["then_fails"].cause
    assert "no attribute 'wait'" in cause and "stop_after_launch" in cause
    launchers.edit(KERNEL, "if True:", "with stop_after_launch(2):")
    launchers.edit(KERNEL, ".wait()", "")
    assert "ended after 1 launches" in launchers.compile(names=["then_fails"])["then_fails"].cause


def test_unsigned_numbers_and_narrow_casts_are_exact(launchers):
    sizes = (
        "fx.Int32(fx.Uint32(n) % fx.Uint32(0x80000001)), fx.Int32(fx.Uint8(n)) + 1, "
        "fx.Int32(fx.Int8(n)) + fx.Int32(fx.Uint32(n) < fx.Uint32(0xFFFFFFF0))"
    )
    launchers.edit(KERNEL, "grid=(n, 1, 1)", f"grid=({sizes})")
    launchers.edit(KERNEL, "threads: fx.Int32", "threads: fx.Uint32")
    results = launchers.compile()
    grid = results["condition"].built.launches[0].grid
    assert [substitute(size, {"n": 456}) for size in grid] == [456, 201, -55]
    assert results["grid_dim"].built.launches[0].host[0].values == {"threads": "u32"}


def test_a_change_that_no_expression_shows_is_still_an_abi_change(launchers):
    launchers.edit(KERNEL, "in range(n)", "in range(9 * n)")
    launchers.edit(KERNEL, "def adding(out:", "def adding(to: fx.Pointer, out:")
    launchers.edit(KERNEL, "adding(out)\n", "adding(out, pointer(fx.Int32))\n")
    launchers.edit(KERNEL, "adding(out).wait()", "adding(out, out).wait()")
    launchers.edit(
        KERNEL,
        "add_one(out).launch(grid=(1, 1, 1), block=(1, 1, 1))\n\n\n@flyc.jit\ndef grid_dim",
        "add_one(to).launch(grid=(1, 1, 1), block=(1, 1, 1))\n\n\n@flyc.jit\ndef grid_dim",
    )
    launchers.regenerate()
    rows = {row["name"]: row for row in launchers.krepro("diff", "HEAD", "--json").json["objects"]}
    assert rows["loop"]["abi"] == "the launcher changed, and is not traced in full"
    assert "two" not in rows  # The same placeholder reaches the kernel, under another name.
    assert "passed none -> out = to" in rows["then_fails"]["abi"]


def test_a_declaration_must_fit_the_sizes_that_were_traced_and_cannot_hide_a_loop(launchers):
    launchers.edit(
        f"{OP}/op.yaml", "arithmetic, condition, loop, two, then_fails, grid_dim", "loop"
    )
    launchers.append(f"{OP}/op.yaml", "kernels: [{symbol: add_one_0, grid: [7, 9]}]\n")
    assert "its grid is 1 along y" in launchers.compile()["loop"].cause
    launchers.edit(f"{OP}/op.yaml", "[7, 9]", "[7, 1]")
    launchers.regenerate()
    assert "repeats in a loop" in launchers.krepro("trace", "gfx942/loop").out


def test_every_launcher_ships_in_its_order_and_grid_dim_needs_no_library(launchers):
    symbols = [launch["symbol"] for launch in launches(launchers, "two")]
    assert symbols == ["fill_0", "fill_0_1", "add_one_0"]
    checked = launchers.krepro("numerics", "--names", "two,grid_dim,then_fails", "--json").json
    assert (checked["passed"], checked["ok"]) == (3, True)


def test_a_later_launcher_is_dropped_only_in_the_rebuild_of_a_version_1_lock(launchers):
    launchers.edit(KERNEL, "        adding(out)\n", "        adding()\n")
    launchers.edit(
        KERNEL,
        "with stop_after_launch():\n            adding(out).wait()",
        "adding(out), flyc.compile[{'fast_fp_math': True}](filling, out, 1)",
    )
    results = launchers.compile()
    assert "missing a required argument" in results["two"].cause
    assert "different compile hints" in results["then_fails"].cause

    work = launchers.prepare()
    (task,) = (task for task in work.plan.tasks if task.name == "two")
    version_1_task = replace(task, row=replace(task.row, quirks=QUIRKS_BY_LOCK_VERSION[1]))
    (made,) = launchers.compilation(work).compile([version_1_task])
    assert [kernel.symbol for kernel in made.built.kernels] == ["fill_0"]


def test_another_launch_of_the_same_bytes_is_an_abi_change(launchers):
    launchers.edit(KERNEL, "grid=(n, 1, 1)", "grid=(n + 1, 1, 1)")
    launchers.edit(
        KERNEL,
        "def add_one(out: fx.Pointer):\n    out[0] = out[0]",
        "def add_one(y: fx.Pointer):\n    y[0] = y[0]",
    )
    launchers.regenerate()
    rows = {row["name"]: row for row in launchers.krepro("diff", "HEAD", "--json").json["objects"]}
    assert all(row["sha256_before"] == row["sha256_after"] for row in rows.values())
    assert "grid of fill_0 (n, 1, 1) -> (n + 1, 1, 1)" in rows["condition"]["abi"]
    assert "arguments (out: ptr) -> (y: ptr)" in rows["loop"]["abi"]
    assert "occupancy" in launchers.krepro("diff", "HEAD").out and "arithmetic" not in rows


def test_a_forged_launch_fails_its_seal_and_then_the_rebuild(launchers):
    folder = Folder(OP, "gfx942")
    launchers.edit(folder.lock, '"dynamic_lds": 1024', '"dynamic_lds": 512')
    assert "record-altered" in launchers.krepro("status", "--json").codes
    launchers.write(folder.lock, lock_file.write(launchers.workspace.lock(folder)))
    audited = launchers.krepro("audit", "--rebuild", "all", "--json")
    assert audited.findings == {
        ("rebuild-differs", f"{folder.path}/condition.hsaco"),
    }
    assert "512 -> 1024" in audited.out
