"""Reading a job's results."""

from playwright.sync_api import expect

from .user import User

FAILING = [7, 60, 120, 177]
LONG_ID = 1234567890123456789


def find_rows(user: User) -> None:
    page = user.page
    items = [f"{n} <<status:400:1>>" if n in FAILING else f"row {n}" for n in range(180)]
    user.open(user.finished(items=items))
    user.sees_rows(range(50))
    user.press("button", "Later")
    user.sees_rows(range(50, 100))
    page.keyboard.press("Enter")
    user.sees_rows(range(100, 150))

    page.get_by_label("Failures only").check()
    user.sees_rows(FAILING)
    page.reload()
    user.sees_rows(FAILING)
    page.locator(".map .failed").nth(2).click()
    user.sees_rows(FAILING[2:])

    page.get_by_role("spinbutton", name="Row").fill("150")
    user.button("Go to row").click()
    user.sees_rows(range(150, 180))
    user.button("Retry failures").click()
    user.sees_state("succeeded")
    expect(page.locator(".results .bad")).to_have_count(0)
    user.sees_rows(range(150, 180))


def paused_job(user: User) -> None:
    """The first row holds up the others in input order, and the last two are never begun."""
    page = user.page
    items = ["<<hold>>", "b", "<<status:400>>", "d", "<<hold>> too", "f", "g"]
    job = user.submit(items=items, concurrency=2)
    user.open(job)
    user.sees_rows([1, 2, 3])
    user.double_click(user.button("Pause"))
    expect(user.button("Resume")).to_be_enabled()
    user.sees_rows([1, 2, 3])

    user.agrees = False
    user.button("Retry failures").click()
    assert "also resumes the job, which has 4 more rows" in user.questions[0]
    expect(page.get_by_text("Paused on request").first).to_be_visible()
    assert user.api(f"GET {job}")["state"] == "paused"


def exact_values(user: User) -> None:
    """The default provider is down, so the fallback answers."""
    page, text = user.page, "word " * 6000 + "end"
    items = [{"id": LONG_ID, "prompt": text}]
    price = {"input": 0.001, "output": 0}
    job = user.finished(items=items, provider="down", fallback=[{"provider": "openai"}])
    user.open(job)
    expect(page.locator(".results .output")).to_have_text(text)
    expect(page.locator(".results summary").first).to_contain_text(str(LONG_ID))
    expect(page.locator(".results .badge")).to_have_text("fallback")
    expect(user.card("What it asks")).to_contain_text("Fallbacksopenai")

    user.open(user.finished(items=["four"], price=price))
    expect(user.figure("Cost")).to_contain_text("$0.000000001")
