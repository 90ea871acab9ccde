"""The console in Chromium, from the keyboard."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.console import JUNIOR, school_policy
from tests.support.needs import eventually
from verdictd.base.state_folder import StateFolder
from verdictd.features.complaints.table import Complaint, file_complaint
from verdictd.store.database import Database

PAGES = ("", "review", "reports", "lookup", "log", "overrides", "quality", "models", "history")
HOSTILE = '"><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}'


@pytest.fixture
def daemon(serve, tmp_path):
    return serve(school_policy(tmp_path))


@pytest.fixture
def visit(page, daemon):
    """Signs in, and gives a function that opens a page. No page may ask any other server for anything."""
    asked = []
    page.context.on("request", lambda request: asked.append(request.url))
    expect.set_options(timeout=30_000)
    page.goto(daemon.url)
    page.get_by_label("Token").fill(daemon.token)
    page.keyboard.press("Enter")
    page.wait_for_url(f"{daemon.url}/console/")
    yield lambda name: page.goto(f"{daemon.url}/console/{name}")
    assert [url for url in asked if not url.startswith(daemon.url)] == []


def report(daemon, url, note=""):
    receipt = daemon.decide(url, client=JUNIOR)["id"]
    with Database.opened(StateFolder(daemon.state)) as database:
        file_complaint(
            database, Complaint(time.time(), url, "juniors", "BLOCK", "gambling", "feed", note, receipt)
        )


def labels(daemon, source):
    counts = daemon.get("/v1/quality").json()[source]["24h"]["labels_by_label"]
    return {label: count for label, count in counts.items() if count}


def test_audit_items_are_labelled_blind(page, daemon, visit):
    for url in ("casino.example/a", "school.example/b", "library.example/c"):
        daemon.decide(url, client=JUNIOR)
    visit("review")
    assert page.locator("form.item").count() == 3
    assert page.locator("form.item a").count() == 0
    assert not {"BLOCK", "ALLOW", "feed", "juniors"} & set(page.locator("main").inner_text().split())
    for key in ("5", "2", "k", "1", "6"):
        page.keyboard.press(key)
    expect(page.locator("#status")).to_have_text("3 of 3 done")
    assert labels(daemon, "audit") == {"gambling": 1, "benign": 1, "unsure": 1}
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing to label")).to_be_visible()


def test_a_label_that_was_not_saved_says_so(page, daemon, visit):
    daemon.decide("school.example")
    visit("review")
    page.context.clear_cookies()
    page.keyboard.press("1")
    expect(page.locator(".failed")).to_contain_text("Not saved. The session has ended")
    assert labels(daemon, "audit") == {}


def test_reports_are_labelled_dismissed_and_lifted(page, daemon, visit):
    for url in ("https://casino.example/", "https://casino.example/x", "https://maths.example/sums"):
        report(daemon, url)
    visit("reports")
    for key in "5dl":
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Lift the block")).to_be_focused()
    expect(page.locator("#preview")).to_contain_text("for the group juniors")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("the URL is allowed")
    assert daemon.decide("maths.example", client=JUNIOR)["verdict"] == "ALLOW"
    assert labels(daemon, "feedback") == {"gambling": 1, "benign": 1}
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("No overrides")).to_be_visible()
    visit("reports")
    expect(page.get_by_text("No open reports")).to_be_visible()


def test_from_the_log_to_a_preview_and_an_erasure(page, daemon, visit):
    daemon.decide("https://maths.example/sums", client=JUNIOR)
    daemon.decide("https://casino.example/", client="192.0.2.1")
    visit("log")
    page.get_by_label("URL contains").fill("HTTP://Maths.example/sums?x=1")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody").get_by_role("link", name="Look up").click()
    expect(page.locator("#answer")).to_contain_text("vice.txt:1")
    page.get_by_label("For whom").select_option("all")
    expect(page.locator("#preview")).to_contain_text("for everyone")
    page.get_by_label("URL").fill("lure.example/" + "a" * 60_000)
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text("by the blacklist")

    visit(f"log?client={JUNIOR}")
    page.get_by_text("Export or erase").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    _, row = download.value.path().read_text().splitlines()
    assert f"https://maths.example/sums,{JUNIOR}" in row
    page.get_by_role("button", name="Erase").click()
    expect(page.get_by_role("status")).to_have_text("Erased 1 row from the log.")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_the_slider_shows_what_would_change(page, daemon, visit):
    sent = [{"url": f"site-{n}.example", "label": "adult" if n < 40 else "benign"} for n in range(100)]
    assert daemon.post("/v1/feedback", sent).status == 200
    visit("quality?source=feedback")
    assert page.locator("svg.chart").count() == 2
    expect(page.locator(".figures").first).to_contain_text("too few labels needs 30 more")
    page.locator("#threshold").press("Home")
    expect(page.locator("#what-if")).to_contain_text("60 harmless requests newly blocked")
    expect(page.locator("#what-if")).to_contain_text("40 harmful requests newly blocked")


def test_every_page_fits_a_phone_and_keeps_hostile_text_as_text(page, daemon, visit):
    page.set_viewport_size({"width": 360, "height": 700})

    def look_at(names):
        for name in names:
            assert visit(name).status == 200
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
            assert page.locator("main img, main script").count() == 0, name

    look_at(PAGES)
    daemon.decide(url := f"https://maths.example/{'long' * 100}{HOSTILE}", user=HOSTILE)
    daemon.post("/v1/feedback", {"url": url, "label": "benign"})
    report(daemon, url, HOSTILE)
    visit(f"lookup?url={url}&user={HOSTILE}")
    page.get_by_label("Note").fill(HOSTILE)
    page.get_by_role("button", name="Lift the block").click()
    expect(page.get_by_role("status")).to_contain_text("Lifted")
    daemon.edit(f"'{HOSTILE}': 1")
    look_at([*PAGES, "quality?source=feedback", f"log?q={HOSTILE}", f"lookup?url=lure.example/{HOSTILE}"])
    for name in ("log", "reports", "overrides"):
        visit(name)
        assert eventually(lambda: HOSTILE[:30] in page.locator("main .card").last.inner_text())


def test_labelling_and_lifting_need_no_script(browser, daemon):
    daemon.decide("maths.example", client=JUNIOR)
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{daemon.url}/console/review")
        page.get_by_label("Token").fill(daemon.token)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="benign").click()
        page.get_by_text("Nothing to label").wait_for()
        page.goto(f"{daemon.url}/console/lookup?url=maths.example")
        page.get_by_label("For whom").select_option("all")
        page.get_by_role("button", name="Preview").click()
        page.get_by_text("for everyone").wait_for()
        page.get_by_role("button", name="Lift the block").click()
        page.get_by_text("the URL is allowed").wait_for()
    assert labels(daemon, "audit") == {"benign": 1}
    assert daemon.decide("maths.example", client=JUNIOR)["verdict"] == "ALLOW"
