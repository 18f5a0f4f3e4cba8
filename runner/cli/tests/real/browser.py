"""Uses report.html as a person would. Prints the console's errors and any outside request."""

import json
import re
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
        page.wait_for_url(lambda url: "trial=" not in url)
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


def load(page, directory=".proofmark/reports", view=""):
    page.goto("about:blank")
    page.goto(Path(directory, "report.html").resolve().as_uri() + view)


def states(page, address):
    for part in (answer, transcript, steps, filters, phone):
        load(page)
        part(page)
    load(page)
    expect(page.locator("#network")).to_contain_text(address)
    page.locator("#network a").click()
    expect(page.locator(".entry.refused")).to_contain_text(f"agent to {address}, refused")

    load(page, view="#trial=nowhere")
    expect(page.get_by_role("alert")).to_contain_text("no trial nowhere")

    load(page, "variants")
    expect(page.locator("#variants")).to_contain_text("new")
    page.get_by_label("Result").select_option("flaky")
    expect(page.locator("#matrix tbody th")).to_have_text(["coin"])
    expect(page.locator("#matrix .flaky")).to_have_count(1)

    load(page, "killed")
    expect(page.locator("#answer h2")).to_contain_text("of 8 trials")
    expect(page.get_by_role("status")).to_contain_text("7 of 8 planned trials never did")


def answer(page):
    finding = page.locator(".finding")
    expect(finding).to_be_in_viewport()
    expect(finding).to_contain_text("shop/long output regressed")
    expect(finding).to_contain_text("passed 2 of 2 before")
    expect(finding).to_contain_text("exit 1: 1 test failed (and")
    expect(page.locator("#answer code")).to_contain_text(re.compile(r"show \S+ 'shop/long output/"))
    expect(page.locator("header")).to_contain_text("suite.yaml --retries 1 --baseline last:2")
    expect(page.locator("header")).to_contain_text("at least $")
    expect(page.get_by_role("img", name="at least $")).to_be_visible()
    expect(page.locator("#rates")).to_contain_text("speed")
    expect(page.locator("#provenance")).to_contain_text("label teamshop")

    finding.locator(".reason").click()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "trial=shop" in page.url
    assert page.evaluate("navigator.clipboard.readText()") == page.url


def transcript(page):
    page.locator("#matrix .regressed").first.click()
    trial = page.locator(".trial")
    expect(trial.locator(".shell").last).to_have_text("touch FAILED.log")
    expect(trial.locator(".entry.tool .plus")).to_have_text("+price + tax")
    expect(trial.locator(".entry.result").nth(1)).to_contain_text(re.compile(r"900 .*\sFAILED"))
    expect(trial.locator("code").first).to_contain_text("#1' --full")
    expect(trial).to_contain_text("Expected FAILED.log not to exist")
    expect(trial).to_contain_text("it is there")
    expect(trial).to_contain_text("proofmark history --case 'shop/long output'")
    trial.get_by_text("System prompt").click()
    expect(trial.get_by_text("GODWIT")).to_be_visible()
    expect(trial.locator(".sent")).to_contain_text(re.compile(r"\d tools: .*--request 1", re.S))
    trial.get_by_text("Provenance").scroll_into_view_if_needed()
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport()
    page.get_by_role("button", name="Close").click()
    page.wait_for_url(lambda url: "#" not in url)

    page.get_by_label("Result").select_option("retried")
    page.locator("#matrix .retried").first.click()
    expect(trial).to_contain_text(re.compile(r"Attempt 1.*cut.*Transcript", re.S))
    expect(trial.locator(".entry.request").first).to_contain_text("request 1: cut")


def steps(page):
    for _ in range(3):
        page.locator("#matrix .badge").first.click()
        page.get_by_label("Beside").press_sequentially("builtin (scripted/t")
        expect(page.locator(".trial h2")).to_contain_text(["scripted/one", "scripted/two"])
        page.get_by_role("button", name="Close").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
    page.locator("#matrix .badge").first.click()
    page.get_by_label("Beside").select_option(index=2)
    page.go_back()
    expect(page.locator(".trial:visible")).to_have_count(1)
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "#" not in url)
    page.go_back()
    assert page.url == "about:blank"


def filters(page):
    rows = page.locator("#matrix tbody tr")
    searches = {
        "shop/fetch": 1,
        "shop/fetch/careful/builtin/scripted/two#1": 1,
        "builtin": 3,
        "db": 1,
    }
    for text, count in searches.items():
        page.get_by_label("Search").fill(text)
        expect(rows).to_have_count(count)
    page.get_by_label("Search").fill("")
    rows.get_by_role("button", name="db", exact=True).click()
    page.get_by_role("button", name="Light or dark").click()
    page.reload()
    expect(rows).to_contain_text(["long output"])
    expect(rows).to_have_count(1)
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def phone(page):
    desk = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 700})
    widest = "all => Math.max(...all.map(one => one.getBoundingClientRect().right))"
    assert page.locator("td, code, .chart text").evaluate_all(widest) <= 360
    assert page.locator(".chart text").first.bounding_box()["height"] >= 12
    page.locator(".finding a").click()
    assert page.locator(".top h2").bounding_box()["width"] > 300
    page.set_viewport_size(desk)


def probes(page):
    expect(page.locator("#matrix thead th")).to_have_text(["probe", "builtin"])
    expect(page.locator("#answer h2")).to_have_text("1 worse than the baseline, 1 known violation")
    expect(page.locator(".finding a")).to_have_text("mine/fresh")
    expect(page.locator("#matrix tr:has(.known) th")).to_have_text("old")
    page.locator("#matrix").get_by_role("link", name="holds").click()
    first = page.locator("dialog select").first
    first.select_option(label="control on builtin #1: pass")
    page.reload()
    first.select_option(label="builtin #1: pass")
    expect(page.locator(".top h2")).to_have_text("kept")

    load(page, "killed")
    expect(page.locator("#matrix tbody tr")).to_have_count(0)
    expect(page.locator(".totals")).to_have_text("3 trials never began")


def large(page, count):
    count = int(count)
    expect(page.get_by_role("status")).to_have_text(f"{count} of {count} cases")
    expect(page.locator("#matrix tbody tr")).to_have_count(100)
    expect(page.locator("main .note")).to_contain_text("cut short")
    expect(page.locator(".changes")).to_contain_text(f"{count - 1} changes")
    assert page.get_by_label("Search").bounding_box()["y"] < 1400
    page.get_by_role("button", name=f"{count - 2} added").click()
    expect(page.get_by_role("status")).to_have_text(f"{count - 2} of {count} cases")
    for case, parts in {"good-3999": ["--full"], "bad-2499": ["seventh", "+new line"]}.items():
        page.get_by_label("Search").fill(case)
        page.locator("#matrix .badge").click()
        for part in parts:
            expect(
                page.locator(".check, .entry, .trial code").filter(has_text=part).first
            ).to_be_visible()
        page.keyboard.press("Escape")
        page.wait_for_url(lambda url: "trial=" not in url)


troubles = []
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on(
        "request", lambda request: request.url.startswith("file:") or troubles.append(request.url)
    )
    load(page)
    assert not troubles, troubles
    scenes = {"run": run, "states": states, "probes": probes, "large": large}
    scenes[sys.argv[1]](page, *sys.argv[2:])
print(json.dumps(troubles))
