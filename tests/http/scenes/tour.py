"""Every page once, by keyboard. It also runs against a deployed stack."""

from playwright.sync_api import expect

from .user import User

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def submit(user: User, text: str) -> None:
    user.press("a", "New job")
    user.page.get_by_label("Document").fill(text)
    user.field("prompt").fill("{{text}}")
    user.field("name").fill(text)
    user.press("button", "Submit")


def operate(user: User) -> None:
    page = user.page
    user.open()
    user.sign_in("wrong")
    user.sees_alert("unknown or revoked")
    user.sign_in(f"“{user.key}”")
    user.sees_alert("Wrong key: a key has no quotes")
    user.sign_in(user.key)
    expect(page.get_by_role("navigation")).to_contain_text("(admin)")

    submit(user, MARKUP)
    expect(page.locator(".results .output")).to_have_text(MARKUP)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)

    submit(user, "<<hold>>")
    user.press("button", "Pause")
    user.sees_state("paused")
    user.press("button", "Resume")
    user.sees_state("running")
    user.press("button", "Cancel")
    user.sees_state("canceled")

    submit(user, "<<status:400:2>>")
    expect(page.locator(".map .failed")).to_have_count(1)
    with page.expect_response("**/retry"):
        user.press("button", "Retry failures")
    user.press("a", "Dead letters")
    expect(page.get_by_role("row", name="simulated 400")).to_contain_text("invalid_request")
    user.press("button", "Redrive this cause")
    expect(page.get_by_text("No row has failed")).to_be_visible()

    user.press("a", "Jobs")
    expect(page.locator("tbody .badge")).to_have_text(["succeeded", "canceled", "succeeded"])
    expect(page.get_by_role("img", name="Calls a second")).to_be_visible()
    expect(page.get_by_role("row", name="dead letters")).to_be_visible()
