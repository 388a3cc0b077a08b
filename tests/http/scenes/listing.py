"""The first page."""

import re

from playwright.sync_api import Route, expect

from .user import User

LONG_MODEL = "a-very-long-model-name-" * 8


def sees_jobs(user: User, names: list[str]) -> None:
    expect(user.card("Jobs").locator("tbody a")).to_have_text(names)


def find_jobs(user: User) -> None:
    """The tenant `idle`, whose key follows the admin's, has no jobs."""
    page = user.page
    user.key, idle = user.key.split()
    oldest = user.finished(items=["fine"], name="good", user_id="u7", model=LONG_MODEL)
    for number in range(55):
        last = user.submit(items=[f"<<status:400>> {number}"], name=f"bad {number}")
    user.until(last, lambda job: job["state"] == "failed")
    user.open()
    user.sign_in(user.key)

    page.get_by_label("State").select_option("failed")
    sees_jobs(user, [f"bad {number}" for number in range(54, 29, -1)])
    expect(page.locator(".reason").first).to_contain_text("simulated 400")
    user.press("button", "Older")
    sees_jobs(user, [f"bad {number}" for number in range(29, 4, -1)])
    page.keyboard.press("Enter")
    page.get_by_role("link", name="bad 0").click()
    user.sees_state("failed")
    page.go_back()
    page.reload()
    sees_jobs(user, [f"bad {number}" for number in range(4, -1, -1)])
    expect(page.get_by_label("State")).to_have_value("failed")

    page.get_by_label("State").select_option("")
    for label, text in [("User", "u7"), ("Name or id", oldest.removeprefix("/jobs/"))]:
        page.get_by_label(label).press_sequentially(text)
        sees_jobs(user, ["good"])
        page.get_by_label(label).clear()
    page.get_by_label("Tenant").fill("idle")
    expect(page.get_by_text("No job matches")).to_be_visible()

    # As the server answers once it has looked through 5,000 jobs and found none.
    short_page = {"jobs": [], "next": user.api("GET /jobs?limit=1")["next"]}
    page.route("**/jobs?state=succeeded&limit=25", lambda route: route.fulfill(json=short_page))
    user.open("/?state=succeeded")
    sees_jobs(user, ["good"])

    expect(user.card("mock on openai")).to_be_visible()
    expect(page.locator(".trace.failed")).to_have_count(1)
    for width in [1100, 375]:
        page.set_viewport_size({"width": width, "height": 667})
        expect(page.locator("tbody td:visible", has_text="1 / 1")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".scrolls").last.evaluate("it => it.scrollWidth <= it.clientWidth")

    user.button("Sign out").click()
    user.sign_in(idle)
    expect(page.get_by_role("img", name="Calls a second, at most 0")).to_be_visible()
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Jobs", "New job"])
    expect(page.get_by_role("navigation")).to_contain_text("idle")


def bad_connection(user: User) -> None:
    page = user.page
    user.finished(items=["a"], name="good")
    user.finished(items=["<<status:400>>"], name="bad")
    user.open()
    sees_jobs(user, ["bad", "good"])

    held: list[Route] = []
    page.route(re.compile("state=failed"), lambda route: held.append(route))
    with page.expect_request(re.compile("state=failed")):
        page.get_by_label("State").select_option("failed")
    with page.expect_event("requestfailed"):
        page.get_by_label("State").select_option("succeeded")
    sees_jobs(user, ["good"])

    page.get_by_label("State").select_option("failed")
    user.sees_alert("The server does not answer")
    page.unroute(re.compile("state=failed"))
    sees_jobs(user, ["bad"])
    expect(page.get_by_role("alert")).to_be_empty()

    page.route("**/jobs?*", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    user.sees_alert("The server cannot be reached")
    page.route("**/jobs?*", lambda route: route.fulfill(json={}))
    user.sees_alert("The dashboard has a bug")
    page.goto("about:blank")
    assert user.script_errors
    user.script_errors.clear()
