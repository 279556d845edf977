import json
import shutil

import pytest
from support import FIXTURES

from pytest_ascendop.reports.document import report_of
from pytest_ascendop.reports.html_report import report_html

HOSTILE = "</script><img src=x onerror=alert(1)>尾块"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not on PATH")
    stored = json.loads((FIXTURES / "v1/report.json").read_bytes())
    by_name = {result["name"]: result for result in stored["results"]}
    many = [{**by_name["layouts"], "id": f"many/case_{n:05}", "op": "many", "duration": n / 100} for n in range(10_000)]
    report = report_of({**stored["run"], "complete": False}, [*many, {**by_name["failing"], "id": HOSTILE}])
    path = tmp_path_factory.mktemp("html") / "report.html"
    path.write_text(report_html(report), encoding="utf-8")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page, surprises = browser.new_page(), []
        for event in ("pageerror", "dialog"):
            page.on(event, lambda happening: surprises.append(happening))
        page.on("request", lambda request: request.url.startswith("file:") or surprises.append(request.url))
        page.goto(path.as_uri())
        yield page
        browser.close()
    assert surprises == []


def first_column(page):
    return page.locator("#rows td:first-child").all_inner_texts()


def test_it_opens_on_the_first_failure_with_its_pictures(page):
    page.reload()
    assert first_column(page)[:2] == [HOSTILE, "many/case_00000"]
    assert "incomplete" in page.inner_text("#banners") and "emulator" in page.inner_text("#banners")
    assert "the bias is missing" in page.inner_text("#detail ol")
    colours = (
        "canvas => new Set(new Uint32Array(canvas.getContext('2d').getImageData(0, 0, 900, 300).data.buffer)).size"
    )
    assert [canvas.evaluate(colours) > 4 for canvas in page.locator("canvas").all()] == [True, True]
    assert page.locator("img").count() == 0


def test_ten_thousand_rows_are_paged_sorted_and_filtered(page):
    page.reload()
    page.click("th:has-text('Seconds')")
    assert (first_column(page)[0], page.inner_text("#range")) == ("many/case_09999", "1–100 of 10001")
    page.click("#next")
    assert first_column(page)[0] == "many/case_09899"
    page.fill("#filter", "CASE_0123")
    assert len(first_column(page)) == 10
    page.fill("#filter", "")
    page.click("button.failed")
    assert first_column(page) == [HOSTILE]
