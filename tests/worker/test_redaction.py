from support.tiny import add_builder

SECRET = "s3cr3t-of-the-team"


def test_an_object_that_holds_the_workspaces_path_is_refused(empty, toolchain):
    add_builder(empty, "rocke/k")
    text = '@place = constant [{len(__file__)} x i8] c\\"{__file__}\\" define'
    empty.edit("rocke/k/kernel.py", 'f"define', f'f"{text}')
    assert "a path of this machine" in empty.compile()["k1"].cause


def test_no_variable_and_no_path_reaches_a_record_a_shard_or_the_report(empty, toolchain):
    settings = f"environment: {{TOKEN: {SECRET}}}\nskip_refused: true\n"
    add_builder(empty, "rocke/k", rows=(1, 2), more=settings)
    reason = 'f\'{__file__} {__import__("os").environ["TOKEN"]}\''
    empty.append("rocke/k/kernel.py", f"def supports(spec):\n    return spec.n == 1, {reason}\n")
    empty.regenerate()
    empty.commit()
    for command in ("descriptors", "pack", "attest", "report"):
        assert empty.krepro(command).code == 0
    matches = empty.sh(
        f"grep -rlF -e {SECRET} -e {empty.root} rocke build/install build/att* build/rep*"
    )
    assert matches.out == "rocke/k/op.yaml\n"
    empty.edit("rocke/k/op.yaml", SECRET, "another")
    assert empty.krepro("status", "--json").codes == {"stale-pin"}
