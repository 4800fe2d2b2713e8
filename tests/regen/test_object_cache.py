import functools
import json
import os
from dataclasses import replace

from krepro.common.expression import Call
from krepro.common.inputs import Gap, Input, Kind
from krepro.common.launch import Launch
from krepro.common.responses import Failed, decode, encode
from krepro.regen import steps
from krepro.regen.run_folder import Run, new_run_name
from krepro.storage.cache.session import close_cache
from support import SCALE, counts
from support.shared_cache import regenerate, rewrite, share
from support.tiny import add_builder, objects


def test_a_module_two_imports_away_rebuilds_its_users_alone(built):
    before, helper = objects(built), built / SCALE / "half_factor.py"
    stat = helper.stat()
    helper.write_text("VALUE = 7.0\n")
    os.utime(helper, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert f"{SCALE}/half_factor.py: changed" in built.sh("snakemake -n").err
    assert counts(built.regenerate()) == (2, 0, 2)
    assert {name for name, content in objects(built).items() if content != before[name]} == {
        f"{SCALE}/gfx942/scale_f16_n64",
        f"{SCALE}/gfx12-generic/scale_f16_n64",
    }
    helper.write_text("VALUE = 5.0\n")
    assert counts(built.regenerate()) == (0, 2, 2)
    assert built.dirty() == ""


def test_a_new_clone_compiles_nothing_unless_it_is_fresh(tiny, tmp_path):
    assert regenerate(share(tiny, tmp_path / "shared", writes=True), fresh=True) == (2, 0, [])
    runner = share(tiny.clone(tmp_path / "runner"), tmp_path / "shared")
    assert regenerate(runner) == (0, 2, [])
    assert runner.dirty() == "" and objects(runner) == objects(tiny)
    counted = runner.krepro("cache", "--json").json["kinds"]["objects"]
    assert (counted["local_hits"], counted["shared_hits"]) == (0, 2)
    assert regenerate(share(runner, tmp_path / "shared"), fresh=True) == (2, 0, [])


def test_a_kernel_sees_no_setting_of_the_shared_cache(tiny, tmp_path):
    share(tiny, tmp_path / "shared").env["AWS_SECRET_ACCESS_KEY"] = "secret"
    names = "[name for name in __import__('os').environ if name.startswith(('AWS', 'KREPRO_'))]"
    tiny.append("rocke/k/factor.py", f"assert not {names}\n")
    assert regenerate(tiny)[0] == 2


def test_an_entry_with_a_right_checksum_and_wrong_content_is_compiled_again(tiny, tmp_path):
    def with_input(path):
        return lambda good: replace(
            good,
            observation=replace(good.observation, inputs=frozenset([Input(path, Kind.ABSENT)])),
        )

    faults = [
        lambda good: replace(good, code=good.code[:100]),
        lambda good: replace(good, symbol=5),
        lambda good: replace(good, ir_sha256="\ud800"),
        lambda good: replace(good, spec={"n": float("nan")}),
        lambda good: replace(good, row={"n": json.loads("[" * 100 + "]" * 100)}),
        lambda good: replace(good, launches=(Launch("k", condition=Call("exec", (1,))),)),
        lambda good: replace(good, observation=Failed("no observation")),
        lambda good: replace(good, observation=replace(good.observation, gap=Gap.UNOBSERVED)),
        with_input("../outside"),
        with_input("/outside"),
        with_input("rocke/../../outside"),
    ]

    def spoil(fault, content):
        record, _, code = content.partition(b"\n")
        faulty = fault(replace(decode(record), code=code))
        return encode(replace(faulty, code=b"")) + b"\n" + faulty.code

    add_builder(tiny, "rocke/many", rows=range(len(faults) + 1))
    with share(tiny, tmp_path / "shared", writes=True).entered():
        expected = {name: made.code for name, made in tiny.compile(ops=["many"]).items()}
    close_cache()
    for path, fault in zip((tmp_path / "shared").glob("v2/objects/*/*"), faults, strict=False):
        rewrite(path, functools.partial(spoil, fault))
    compiled, cached, (warning,) = regenerate(share(tiny, tmp_path / "shared"))
    assert (compiled, cached) == (len(faults), 1) and "damaged entry" in warning
    assert {name: objects(tiny)[f"rocke/many/gfx942/{name}"] for name in expected} == expected
    assert tiny.krepro("cache", "--json").json["shared_errors"] == len(faults)


def test_a_shared_object_that_contradicts_the_lock_is_compiled_again(tiny, tmp_path):
    regenerate(share(tiny, tmp_path / "shared", writes=True), fresh=True)
    k1, k5 = (objects(tiny)[f"rocke/k/gfx942/{name}"] for name in ("k1", "k5"))
    for path in (tmp_path / "shared").glob("v2/objects/*/*"):
        rewrite(path, lambda content: content.replace(k1, k5))
    runner = share(tiny.clone(tmp_path / "runner"), tmp_path / "shared")
    compiled, cached, (warning,) = regenerate(runner)
    assert (compiled, cached, runner.dirty()) == (1, 1, "")
    assert "has another rocke/k/gfx942/k1 than its lock records" in warning


def test_a_job_on_a_node_with_its_own_cache_fetches_what_validation_found(tiny, tmp_path):
    regenerate(share(tiny, tmp_path / "shared", writes=True), fresh=True)
    runner = share(tiny.clone(tmp_path / "runner"), tmp_path / "shared")
    run, work = Run(runner.root, new_run_name()), runner.prepare()
    with runner.entered():
        steps.validate(run, work)
        on_a_node = replace(work, cache=tmp_path / "node-cache")
        assert [step.event for step in steps.compile_batch(run, on_a_node, 0)] == ["cached"] * 2
    assert close_cache() == [] and len(list(tmp_path.glob("node-cache/v2/objects/*/*"))) == 2
