"""Uses report.html as a person would. Prints the console's errors and any outside request."""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright


def run(page, markup):
    rows = page.locator("#matrix tbody tr")
    expect(rows).to_have_count(3)
    expect(page.get_by_role("heading", name="Gate: failed")).to_be_visible()
    expect(page.get_by_role("img", name="a trial")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("STEAD")
    expect(rows).to_have_count(1)
    page.get_by_label("Search").fill("")
    page.get_by_label("Result").select_option("fail")
    expect(rows.locator("th")).to_have_text(["<i>worse</i> & #1"])
    expect(rows).to_contain_text("regressed")

    for _ in range(2):
        rows.get_by_role("link").first.press("Enter")
        dialog = page.get_by_role("dialog")
        expect(dialog.locator(".entry.agent pre")).to_have_text(markup)
        page.keyboard.press("Escape")
        expect(dialog).to_be_hidden()
        page.wait_for_url(lambda url: "#" not in url)
    rows.get_by_role("link").first.click()
    expect(dialog.locator(".minus")).to_have_text("-old line")
    expect(dialog).to_contain_text('the answer to be "yes"')
    dialog.get_by_label("Beside").select_option(index=2)
    shared = page.url
    page.goto("about:blank")
    page.goto(shared)
    expect(dialog.locator(".trial h2")).to_contain_text(["scripted/one", "scripted/two"])
    expect(page.locator("img, i")).to_have_count(0)

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.screenshot(clip={"x": 0, "y": 0, "width": 1, "height": 1}))
    assert len(backgrounds) == 2


def probes(page):
    expect(page.get_by_role("heading", name="Compatibility matrix")).to_be_visible()
    page.locator("#matrix").get_by_role("link", name="holds").first.click()
    expect(page.get_by_label("Beside")).to_contain_text("control on")


def large(page):
    expect(page.get_by_role("status")).to_have_text("10000 of 10000 cases")
    expect(page.locator("#matrix tbody tr")).to_have_count(100)
    expect(page.locator("main .note")).to_contain_text("cut short")
    page.get_by_label("Search").fill("row-9999")
    page.locator("#matrix a").click()
    expect(page.get_by_role("dialog")).to_contain_text("word word")


troubles = []
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on(
        "request", lambda request: request.url.startswith("file:") or troubles.append(request.url)
    )
    page.goto(Path(".proofmark/reports/report.html").resolve().as_uri())
    assert not troubles, troubles
    {"run": run, "probes": probes, "large": large}[sys.argv[1]](page, *sys.argv[2:])
print(json.dumps(troubles))
