"""Uses the dashboard in Chromium: dashboard.py SCENE URL KEY."""

import sys

from chromium import new_tab
from playwright.sync_api import Page, Request, expect

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def press(page: Page, role: str, name: str) -> None:
    """By keyboard alone."""
    expect(page.locator(role, has_text=name).first).to_be_visible()
    for _ in range(100):
        if page.locator(f"{role}:focus", has_text=name).count():
            page.keyboard.press("Enter")
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {name}")


def submit(page: Page, text: str) -> None:
    press(page, "a", "New job")
    page.get_by_label("Document").fill(text)
    page.get_by_label("Prompt").fill("{{text}}")
    press(page, "button", "Submit")


def expect_state(page: Page, state: str) -> None:
    expect(page.locator(".title .badge")).to_have_text(state)


def operate(page: Page, key: str) -> None:
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")

    submit(page, MARKUP)
    expect(page.locator(".results .output")).to_have_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)

    submit(page, "<<hold>>")
    press(page, "button", "Pause")
    expect_state(page, "paused")
    press(page, "button", "Resume")
    expect_state(page, "running")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "button", "Cancel")
    expect_state(page, "canceled")

    submit(page, "<<status:400:2>>")
    expect(page.locator(".map .failed")).to_have_count(1)
    with page.expect_response("**/retry"):
        press(page, "button", "Retry failures")
    press(page, "a", "Dead letters")
    cause = page.get_by_role("row", name="simulated 400")
    for _ in range(300):
        if cause.count():
            break
        press(page, "button", "Refresh")
        page.wait_for_timeout(200)
    expect(cause).to_contain_text("invalid_request")
    press(page, "button", "Redrive this cause")
    expect(page.get_by_text("No chunk has failed")).to_be_visible()

    press(page, "a", "Jobs")
    expect(page.locator("tbody .badge")).to_have_text(["succeeded", "canceled", "succeeded"])
    expect(page.get_by_role("img", name="Chunks a second")).to_be_visible()
    expect(page.get_by_role("row", name="dead letters")).to_be_visible()


def upload(page: Page, _key: str) -> None:
    press(page, "a", "New job")
    page.get_by_label("Or a file").set_input_files("rows.csv")
    press(page, "button", "Submit")
    expect(page.get_by_text("60 / 100,000")).to_be_visible()
    expect(page.locator(".map i")).to_have_count(200)
    expect(page.locator(".results .index")).to_have_text([str(index) for index in range(50)])
    press(page, "button", "Later")
    expect(page.locator(".results .index")).to_have_text([str(index) for index in range(50, 60)])


with new_tab() as tab:
    scene, url, api_key = sys.argv[1:]
    faults: list[str] = []
    tab.on("pageerror", lambda error: faults.append(error.message))
    requests: list[Request] = []
    tab.on("request", lambda request: requests.append(request))
    tab.goto(url)
    {"operate": operate, "upload": upload}[scene](tab, api_key)
    faults += [it.url for it in requests if it.method != "PUT" and not it.url.startswith(url)]
    assert not faults, faults
