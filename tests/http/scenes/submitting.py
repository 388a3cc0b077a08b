"""The form for a new job."""

import csv
from pathlib import Path

from playwright.sync_api import Route, expect

from .user import User

FLOW = """
[steps.kind]
prompt = "{{text}}"
choices = ["bug", "praise"]

[steps.reply]
when = "kind == 'bug'"
prompt = "Answer a {{kind}}"
"""


def choose(user: User, name: str, content: bytes) -> None:
    Path(name).write_bytes(content)
    user.page.locator("[type=file]").set_input_files(name)


def lose_reply(route: Route) -> None:
    route.fetch()
    route.abort()


def label_a_table(user: User) -> None:
    """Each of 12 rows is paid for once, despite a trial, a lost reply and a double click."""
    page, prompt = user.page, user.field("prompt")
    user.open("/new")
    choose(user, "broken.xlsx", b"not a workbook")
    user.sees_alert("broken.xlsx")
    rows = "".join(f"{number},review {number}\n" for number in range(12))
    choose(user, "reviews.csv", f"id,Full Comment\n{rows}".encode())
    expect(page.locator(".chip")).to_have_text(["id", "Full Comment"])

    prompt.fill("{{coment}}")
    user.button("Submit").click()
    user.sees_alert("coment")
    page.reload()
    expect(prompt).to_have_value("{{coment}}")

    prompt.fill("Rate:")
    prompt.press("Enter")
    user.button("Full Comment").click()
    user.field("budget_usd").fill("5")
    user.field("budget_usd").press("Enter")
    page.get_by_text("More settings").click()
    user.field("price").fill("1, 2")
    user.button("Estimate").click()
    expect(user.card("Estimate").locator("pre")).to_have_text("Rate:\nreview 0")
    expect(user.figure("Cost")).to_contain_text("$0.00")
    assert user.api("GET /jobs")["jobs"] == []

    user.button("Try 5 rows").click()
    user.sees_rows(range(5))
    expect(user.figure("Rows")).to_contain_text("5 already answered")

    page.route("**/jobs", lose_reply, times=1)
    user.button("Submit").click()
    user.sees_alert("Trying again is safe")
    user.until(f"/jobs/{user.api('GET /jobs')['jobs'][0]['job_id']}", lambda job: job["ended_at"])
    user.double_click(user.button("Submit"))
    user.sees_state("succeeded")
    names = [job["name"] for job in user.api("GET /jobs")["jobs"]]
    assert names == ["reviews.csv", "Trial of reviews.csv"], names
    expect(user.card("What it asks")).to_contain_text('{{row["Full Comment"]}}')
    expect(user.figure("Cost")).to_contain_text("of a budget of $5.00")

    with page.expect_download() as download:
        user.button("Download CSV").click()
    assert download.value.suggested_filename == "reviews-results.csv"
    with download.value.path().open(newline="", encoding="utf-8-sig") as file:
        outputs = [row["output"] for row in csv.DictReader(file)]
    assert outputs == [f"Rate:\nreview {number}" for number in range(12)], outputs


def large_job(user: User) -> None:
    page = user.page
    user.open("/new")
    choose(user, "rows.csv", b"prompt\n" + b"row\n" * 60 + b"<<hold>>\n" * 99_940)
    user.button("Submit").click()
    expect(page.get_by_text("60 / 100,000")).to_be_visible()
    expect(page.locator(".map i")).to_have_count(200)
    user.sees_rows(range(10, 60))
    user.button("First").click()
    user.sees_rows(range(50))

    user.open()
    queue = page.get_by_role("region", name="Queues").get_by_role("row", name="default")
    expect(queue).to_contain_text("99,")


def formats(user: User) -> None:
    page = user.page
    user.open("/new")
    page.get_by_label("Document").fill("bug")
    page.get_by_label("Answer with").select_option("schema")
    user.field("schema").fill("{type: object}")
    user.button("Submit").click()
    user.sees_alert("`schema` is not JSON")

    page.get_by_label("Answer with").select_option("choices")
    user.field("prompt").fill("{{text}}")
    user.field("choices").fill("bug\npraise, mostly")
    user.button("Submit").click()
    user.sees_state("succeeded")
    newest = user.api("GET /jobs")["jobs"][0]["job_id"]
    assert user.api(f"GET /jobs/{newest}/settings")["choices"] == ["bug", "praise, mostly"]

    page.go_back()
    page.get_by_label("Answer with").select_option("flow")
    user.field("flow").fill(FLOW)
    user.button("Submit").click()
    expect(user.card("Steps").locator("tbody td:nth-child(3)")).to_have_text(["1", "1"])
    expect(page.locator(".results .output")).to_have_text(["bug", "Answer a bug"])
    page.get_by_text("Transcript").click()
    expect(page.locator(".transcript section small")).to_contain_text(["kind", "reply"])

    user.button("Copy to a new job").click()
    user.button("Estimate").click()
    expect(user.card("Estimate").locator("tbody td:first-child")).to_have_text(["kind", "reply"])


def scanned_pdf(user: User) -> None:
    page = user.page
    user.open("/new")
    page.locator("[type=file]").set_input_files("a.pdf")
    user.sees_alert("2 of the PDF's 3 pages")
    page.get_by_text("More settings").click()
    user.field("skip_unreadable").check()
    warning = page.get_by_text("no readable text on pages 1, 3")
    expect(warning).to_be_visible()
    user.button("Submit").click()
    user.sees_state("succeeded")
    expect(warning).to_be_visible()


def half_price(user: User) -> None:
    """After one live call, the provider answers 2 requests of the batch and holds the others."""
    page = user.page
    user.open("/new")
    choose(user, "rows.csv", b"prompt\n" + b"".join(b"row %d\n" % number for number in range(10)))
    page.get_by_label("Half price").check()
    user.button("Submit").click()
    expect(page.get_by_text("Waiting for the provider's batch")).to_be_visible()
    batch = user.card("Batches at the provider").locator("tbody td")
    expect(batch).to_contain_text(["batch_0", "mock on openai", "running", "9"])
    expect(user.card("What it asks")).to_contain_text("at half price")

    user.button("Cancel").click()
    expect(user.figure("Done")).to_contain_text("3 / 10")
    expect(user.figure("Cost")).to_contain_text("saved by batches")
