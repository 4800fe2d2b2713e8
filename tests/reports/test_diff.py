"""Check the layout of a diff of thousands of objects."""

from dataclasses import replace

from krepro.model.filters import EVERYTHING
from krepro.model.folder import Folder
from krepro.model.progress import ignore_progress
from krepro.model.regression import RegressionKind
from krepro.provenance.revisions import History
from krepro.reports import diff, markdown
from krepro.review.review import ReviewRequest, review


def test_a_huge_change_starts_with_a_summary_and_its_markdown_fits_a_comment(tiny, monkeypatch):
    folder = Folder("rocke/k", "gfx942")
    lock = tiny.workspace.lock(folder)
    built = lock.objects["k1"]

    def many_objects(history, commit, _):
        objects = {}
        for number in range(2000):
            name = f"{'é|' * 100}{number}"
            spills = 2 if commit else number % 4 if number < 1999 else 900
            kernel = replace(
                built.kernels[0], vgpr_spills=spills, kernarg_segment_size=8 + 8 * bool(commit)
            )
            objects[name] = replace(
                built, name=name, file=name, sha256=str(commit), kernels=(kernel,)
            )
        return replace(lock, objects=objects)

    monkeypatch.setattr(History, "lock", many_objects)
    request = ReviewRequest(
        before="HEAD", after=None, filters=EVERYTHING, fail_on=list(RegressionKind)
    )
    result = review(tiny.workspace, request, ignore_progress)

    _, fared, _, title, _, worst, *_ = diff.as_terminal(result).splitlines()
    assert fared.endswith("500 worse, 1000 better, 500 the same.")
    assert title == "The 10 worst:" and worst.endswith("1999  spills 2 -> 900")
    text = diff.as_markdown(result)
    assert (
        20_000 < len(text.encode()) < 65_536 and "spills 2 → 900" in text and "### Changed" in text
    )


def test_a_code_block_cannot_be_closed_from_inside_and_is_cut_to_fit():
    assert markdown.code_block(["````"]) == "`````\n````\n`````"
    block = markdown.fitted_code_block(["v_nop"] * 50_000, "diff")
    assert len(block) < 65_536 and block.endswith("more lines\n```")


def test_text_in_markdown_links_to_nothing():
    assert markdown.escape("www.x.example") == "www&#46;x.example"
    assert markdown.escape("GH-12 #3 @me") == "GH-&#8288;12 &#35;&#8288;3 &#64;&#8288;me"
