"""Tests of the HTML report in a real browser."""

import re

import pytest

from krepro.common.digests import sha256
from support import SCALE, SCALE_F32, SHARDS

playwright = pytest.importorskip("playwright.sync_api")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def browser(program):
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page = context.new_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    context.close()
    assert errors == []


def show(page, project, *flags, code=0):
    """Write the report, open it in the browser, and return the text of its verdict."""
    assert project.krepro("report", *flags).code == code
    page.goto("about:blank")
    page.goto((project / "build/report.html").as_uri())
    return page.inner_text("#verdict")


def level(page):
    return page.get_attribute("#verdict", "class")


def names(page):
    return page.locator("#objects tbody a").all_inner_texts()


def copied(page, within):
    """Click the first Copy button inside a selector, and return the clipboard's text."""
    page.locator(f"{within} .copyable button").first.click()
    page.wait_for_selector("text=Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_the_page_loads_nothing_else_and_never_renders_users_text_as_markup(page, built):
    built.sh(f"git commit -q --amend -m '</script>{MARKUP}'")
    built.write(f"{SCALE}/gfx942/{MARKUP}", "")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    assert MARKUP in show(page, built, code=1) and MARKUP in page.inner_text("#findings")
    assert page.locator("#coverage tbody td").all_inner_texts() == [SCALE, "2", "2", "2"]
    page.click("#objects tbody a")
    page.wait_for_selector("dialog[open]")
    provenance = page.inner_text("#provenance")
    assert f"{SCALE}/factors.py" in provenance and f"</script>{MARKUP}" in provenance
    assert "krepro report: built" in page.title() and len(requests) == 1


@pytest.mark.long
def test_only_a_whole_commit_with_its_shards_is_called_verified(page, built):
    head = built.sh("git rev-parse --short=12 HEAD").out.strip()
    verdict = show(page, built)
    assert verdict.startswith(f"Verified: all 4 objects and 3 shards of commit {head}")
    assert level(page) == "verified" and "0 errors and 0 warnings" in verdict and "Clean" in verdict

    verdict = show(page, built, "--arch", "gfx942")
    assert level(page) == "partial" and f"{SCALE}/gfx12-generic" in verdict and "gfx1201" in verdict
    assert "no shard was checked" in show(page, built, "--no-data") and level(page) == "partial"

    built.edit(f"{SCALE}/op.yaml", "n: 64", "n: 128")
    built.regenerate()
    built.sh("krepro descriptors && krepro pack")
    verdict = show(page, built)
    assert "uncommitted changes" in verdict and f"Differs from {head}" in verdict
    assert level(page) == "partial" and "7 uncommitted files" in verdict

    built.commit()
    built.sh("rm -r build/install")
    assert "no shard was checked" in show(page, built) and level(page) == "partial"


def test_a_failed_run_replaces_the_verified_page(page, built):
    assert show(page, built).startswith("Verified")
    assert show(page, built, "--arch", "gfx1", code=2).startswith("No verdict")
    show(page, built)
    built.write("params.yaml", f"{MARKUP}: 1\n")
    assert show(page, built, code=2).startswith("No verdict") and MARKUP in page.inner_text("body")


@pytest.mark.parametrize("flags", ["--producer flydsl", "--without rocke/add/gfx942"])
def test_other_ops_in_a_packed_tree_are_left_out_without_a_finding(page, frozen, flags):
    verdict = show(page, frozen, *flags.split())
    assert level(page) == "partial" and "rocke/add" in verdict
    assert "shard-extra" not in page.inner_text("#findings")


@pytest.mark.long
def test_one_edit_is_one_cause_with_one_repair_that_works(page, built):
    built.append(f"{SCALE}/factors.py", "# edited\n")
    assert (
        show(page, built, code=1).startswith("Failed: 2 errors, from 1 cause")
        and level(page) == "failed"
    )
    assert page.locator(".cause").count() == page.locator("#findings .copyable").count() == 1
    assert f"{SCALE}/factors.py has made 2 folders stale" in page.inner_text(".cause h3")
    built.sh(copied(page, "#findings"))
    assert built.krepro("status").code == 0


@pytest.mark.long
def test_details_have_a_rebuild_command_and_an_address(page, built):
    show(page, built)
    page.fill("#search", "GFX942 f32")
    page.click("#objects tbody a")
    digest = sha256((built / SCALE_F32).read_bytes())
    assert f"identical {digest}" in built.sh(copied(page, "dialog")).out
    address = page.locator("dialog code").last.inner_text()
    page.goto("about:blank")
    page.goto(address)
    assert page.inner_text("dialog[open] h2") == SCALE_F32 and digest in page.inner_text("dialog")


def test_the_address_holds_the_search_the_filters_the_order_and_the_details(page, frozen):
    show(page, frozen)
    page.locator("#coverage tr", has_text="rocke/store").locator("button").first.click()
    page.fill("#search", "store")
    page.click("#objects th >> text=Name")
    page.click("#objects th >> text=Name")
    listed = names(page)
    page.click("#objects tbody a")
    page.wait_for_selector("dialog[open]")
    address = page.url

    page.goto("about:blank")
    page.goto(address)
    assert names(page) == listed == sorted(listed, reverse=True) and len(listed) > 1
    assert (page.input_value("#search"), page.input_value("#op")) == ("store", "rocke/store")
    assert listed[0] in page.inner_text("dialog[open] h2")
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "object=" not in url)
    page.go_back()
    page.wait_for_selector("dialog[open]")


def test_search_finds_architectures_and_no_digest_by_chance(page, built):
    show(page, built)
    digest = sha256((built / SCALE_F32).read_bytes())
    expected = {"gfx1201": 2, digest[:8].upper(): 1, digest: 1, digest[:3]: 0, digest[20:28]: 0}
    for word, count in expected.items():
        page.fill("#search", word)
        assert page.inner_text("#matches") == f"{count} of 4 objects", word


def test_plots_have_units_limits_and_legends(page, built):
    show(page, built)
    assert page.locator("svg .axis").all_text_contents() == [
        "KiB on disk",
        "VGPRs per thread",
        "% of the target's limit",
    ]
    assert [page.locator(f"#{id} > svg line.limit").count() for id in ("vgprs", "lds")] == [2, 1]
    assert "256 on gfx12-generic; 512 on gfx942" in page.inner_text("#vgprs")
    assert "64 KiB" in page.inner_text("#lds") and "1 object" in page.inner_text("#lds")
    captions = page.locator("#vgprs text.limit").all_text_contents()
    assert captions == ["limit of gfx12-generic", "limit of gfx942"]
    upper, lower = (line.bounding_box() for line in page.locator("#vgprs > svg line.limit").all())
    assert upper["y"] + upper["height"] < lower["y"] and upper["x"] < lower["x"]
    assert page.locator("#shards rect").count() == 3 and page.locator("#vgprs > svg circle").count()


def test_the_keyboard_focus_survives_sorting_and_the_dialog(page, built):
    show(page, built)
    page.focus("#objects th button")
    for order in ("ascending", "descending"):
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.parentNode.getAttribute('aria-sort')") == order
    page.focus("#objects tbody a")
    page.keyboard.press("Enter")
    page.wait_for_selector("dialog[open]")
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.textContent") == names(page)[0]


def test_no_word_breaks_in_a_narrow_window(page, built):
    built.append(f"{SCALE}/factors.py", "# edited\n")
    built.flip(SCALE_F32)
    page.set_viewport_size({"width": 340, "height": 700})
    show(page, built, code=1)
    page.click("summary")
    lines_of_each_word = page.evaluate(
        """() => {
          const walker = document.createTreeWalker(document.getElementById("findings"), NodeFilter.SHOW_TEXT);
          const lineCounts = [];
          while (walker.nextNode()) {
            for (const word of walker.currentNode.data.matchAll(/[a-z0-9]+/gi)) {
              const range = new Range();
              range.setStart(walker.currentNode, word.index);
              range.setEnd(walker.currentNode, word.index + word[0].length);
              lineCounts.push(new Set([...range.getClientRects()].map((box) => box.top)).size);
            }
          }
          return lineCounts;
        }"""
    )
    assert len(lines_of_each_word) > 50 and max(lines_of_each_word) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert re.search(r"Failed: \d errors, from 2 causes", page.inner_text("#verdict"))


def test_a_missing_shard_holds_no_object_and_a_link_shows_the_verdict(page, built):
    built.sh(f"rm -r {SHARDS}/gfx942")
    built.flip(SCALE_F32)
    show(page, built, code=1)
    assert page.locator("#coverage tbody td").all_inner_texts() == [SCALE, "0 of 2", "2", "2"]
    assert page.locator("#coverage tfoot td").all_inner_texts()[1:3] == ["missing", "verified"]
    page.goto(f"{page.url}#object={SCALE_F32}")
    details = page.inner_text("dialog[open]")
    assert "Failed: " in details and "damaged" in details


def test_a_page_for_a_failed_run_names_no_folder_of_the_machine(page, built, tmp_path):
    show(page, built)
    (built / "params.yaml").rename(built / "gone")
    assert show(page, built, code=2).startswith("No verdict")
    assert "no params.yaml" in page.inner_text("body") and str(tmp_path) not in page.content()


def test_the_keyboard_reaches_the_objects_and_each_search_is_one_step_back(page, frozen):
    show(page, frozen)
    title = page.title()
    assert frozen.sh("git rev-parse --short=12 HEAD").out.strip() in title
    page.locator("#coverage button").first.press("Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "search"
    filtered = page.url

    for text in ("gfx", "9"):
        page.keyboard.type(text)
        page.keyboard.press("Enter")
    assert page.title().startswith("gfx9, ") and page.title().endswith(title)
    page.go_back()
    assert page.input_value("#search") == "gfx"
    page.go_back()
    assert page.url == filtered

    page.focus("#skip")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.textContent") == "Objects" and page.url == filtered


@pytest.mark.long
def test_back_finds_a_replaced_search_and_skips_an_erased_one(page, frozen):
    show(page, frozen)
    page.focus("#search")
    page.keyboard.type("add")
    page.keyboard.press("Control+a")
    page.keyboard.type("store")
    page.keyboard.press("Enter")
    page.keyboard.type("x")
    page.keyboard.press("Backspace")
    page.go_back()
    page.wait_for_url(lambda url: url.endswith("#q=add"))
    assert page.input_value("#search") == "add"


def test_search_tells_types_apart_and_no_filter_hides_a_digest(page, built):
    show(page, built)
    page.evaluate("data.objects[0].file = 'flydsl/scale/gfx942/scale_bf16_n64.hsaco'")
    for word, count in {"f16": 1, "bf16": 1, "cale": 4, "64": 4, "n64": 4}.items():
        page.fill("#search", word)
        assert page.inner_text("#matches") == f"{count} of 4 objects", word

    page.evaluate("data.objects.forEach(one => one.file = one.file.replace('_f16', '_bf16'))")
    for word, count in {"f16": 0, "fx1201": 2}.items():
        page.fill("#search", word)
        assert page.inner_text("#matches") == f"{count} of 4 objects", word

    page.select_option("#arch", "gfx1201")
    page.fill("#search", sha256((built / SCALE_F32).read_bytes())[:8])
    assert names(page) == ["scale_f32_n64"] and "outside the filters" in page.inner_text("#matches")


def contrast(page, selector, pseudo_element=None):
    """Return WCAG's contrast ratio of an element's text on the dark page."""

    def luminance(colour):
        channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
        linear = [((value + 0.055) / 1.055) ** 2.4 for value in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    element = page.locator(selector)
    text = element.evaluate("(node, part) => getComputedStyle(node, part).color", pseudo_element)
    return luminance(text) / luminance(
        element.evaluate("node => getComputedStyle(node).backgroundColor")
    )


def test_a_dark_and_narrow_page_stays_readable(page, frozen):
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 340, "height": 700})
    verdict = show(page, frozen)
    assert "`" not in verdict and "krepro lint" in page.locator("#verdict code").all_inner_texts()
    assert contrast(page, "#search", "::placeholder") >= 4.5
    for table in ("#coverage", "#objects"):
        assert page.locator(table).evaluate(
            "table => { table.parentNode.scrollLeft = 9999; return table.parentNode.scrollLeft }"
        )
        box = page.locator(f"{table} tbody td").first.bounding_box()
        assert box["x"] >= 0 and box["width"] < 170

    assert "`" not in show(page, frozen, "--compare", "v9", code=2)
    assert page.inner_text("p code") == "git log" and contrast(page, "#verdict") >= 4.5


def test_each_op_has_its_history_and_two_revisions_can_be_compared(page, evolved):
    evolved.sh(f"git commit -q --amend -m '{MARKUP} `quoted`'")
    assert "`quoted`" in show(page, evolved, "--no-data", "--compare", "HEAD~4..HEAD~3")
    assert page.locator("#comparison table").last.locator("td").first.inner_text() == "m"
    trend = page.locator(".trend", has_text="Formerly external/old")
    figures = trend.locator(".figure").all_text_contents()
    assert figures[:2] == ["VGPRs: 1 → 256", "Spills: 0 → 4"] and figures[2].startswith("Size")
    line = trend.locator("path.largest").nth(1).get_attribute("d")
    first, second, *_, last = map(float, re.findall(r"V([\d.]+)", line))
    assert second < last < first  # a higher figure is nearer the top
    trend.locator("summary").click()
    assert MARKUP in trend.locator("tbody tr").first.inner_text()
    comparison = page.inner_text("#comparison")
    assert "1 worse, 0 better" in comparison and "spills 0 -> 268" in comparison


@pytest.mark.long
def test_a_shallow_clone_and_a_workspace_with_no_commit_have_a_history(page, evolved, tmp_path):
    shallow = evolved.clone(tmp_path / "<i>shallow", "--depth", "1")
    show(page, shallow, "--no-data")
    assert page.locator(".trend summary").all_inner_texts() == ["1 step"] * 2
    assert "git fetch --unshallow" in page.inner_text("#trends") and "<i>shallow" in page.title()
    assert page.is_hidden("#comparison")
    shallow.sh("rm -rf .git && git init -q")
    show(page, shallow, "--no-data", "--ops", "k")
    assert page.locator(".trend").count() == 1 and "uncommitted" in page.text_content(".trend svg")
