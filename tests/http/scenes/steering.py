"""Getting a stopped job going again."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from .user import User

PRICEY = {"items": ["a", "b"], "model": "pricey", "max_tokens": 1000}


def remedies(user: User) -> None:
    """The tenant `poor`, whose key follows the admin's, has a budget that no call fits in."""
    page = user.page
    user.key, poor = user.key.split()
    user.open(user.finished(items=["<<length>>"]))
    user.sign_in(user.key)
    user.agrees = False
    user.button("Retry failures").click()
    assert "cut off" in user.questions.pop()
    user.field("max_tokens").fill("1000")
    user.button("Retry failures").click()
    user.sees_state("succeeded")

    user.open(user.submit(None, budget_usd=0.01, **PRICEY))
    user.field("usd").fill("0.02")
    expect(user.button("Resume")).to_have_count(0)
    user.button("Resume with it").click()
    user.sees_alert("still paused")
    user.field("usd").fill("10")
    user.button("Resume with it").click()
    user.sees_state("succeeded")

    user.open(user.submit(poor, budget_usd=10, **PRICEY))
    user.button("Resume").click()
    user.sees_alert("the tenant's budget")
    expect(user.field("usd")).to_have_count(0)

    deadline = (datetime.now(UTC) + timedelta(seconds=4)).isoformat()
    user.open(user.finished(items=["<<status:400>>", "<<hold>>"], deadline=deadline))
    expect(page.get_by_text("deadline_exceeded").first).to_be_visible()
    expect(user.button("Retry failures")).to_have_count(0)

    halves = {"document_text": "One. " * 100, "chunk_size": 300, "prompt": "{{text}}"}
    user.open(user.finished(None, reduce="<<status:400>> {{text}}", **halves))
    expect(user.figure("Failed")).to_contain_text("The summary")


def dead_letters(user: User) -> None:
    """One row is redriven by its cause, and then all three."""
    page = user.page
    user.finished(items=["<<status:400:1>>", "<<length>> a", "<<length>> b"])
    user.open("/dlq")
    title = page.get_by_role("heading", level=1)
    expect(title).to_have_text("3 dead letters")
    user.button("Refresh").click()
    expect(user.button("Refresh")).to_be_enabled()
    expect(page.get_by_role("alert")).to_be_empty()

    user.double_click(user.button("Redrive this cause").first)
    expect(title).to_have_text("2 dead letters")
    user.button("Redrive all").click()
    expect(page.get_by_text("Redrove 2 rows")).to_be_visible()
    expect(title).to_have_text("2 dead letters")
    assert [question[:12] for question in user.questions] == ["Run 1 failed", "Run 2 failed"]
