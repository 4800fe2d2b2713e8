import pytest

from krepro.common.digests import sha256
from support import SCALE, SCALE_F32

playwright = pytest.importorskip("playwright.sync_api")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
MARKUP = "<img src=x onerror=document.title=1>"


def test_the_report_works_in_a_browser_and_keeps_users_text_as_text(built, program):
    built.sh(f"git commit -q --amend -m '</script>{MARKUP}'")
    built.write(f"{SCALE}/gfx942/{MARKUP}", "")
    assert built.krepro("report").code == 0
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program("chromium"), args=OFFLINE).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((built / "build/report.html").as_uri())

        assert MARKUP in page.inner_text("#findings") and "data-extra" in page.inner_text(
            "#findings"
        )
        assert page.locator("#coverage td").all_inner_texts() == [SCALE, "2", "2", "2"]
        assert (
            page.locator("#shards rect").count() == 3 and page.locator("#vgprs circle").count() > 0
        )
        assert page.locator("#objects tbody tr").count() == 4
        page.fill("#search", "GFX942 f32")
        page.click("#objects tbody button")
        assert page.inner_text("#matches") == "1 of 4 objects"
        provenance = page.inner_text("#provenance")
        assert sha256((built / SCALE_F32).read_bytes()) in provenance
        assert f"{SCALE}/factors.py" in provenance and f"</script>{MARKUP}" in provenance
        assert (page.title(), errors, len(requests)) == ("krepro report", [], 1)
