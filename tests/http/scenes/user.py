"""Someone at the dashboard, who can also set a scene up through the API."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from playwright.sync_api import Dialog, Locator, Page, expect

PATIENCE_SECONDS = 60

Json = dict[str, Any]


class User:
    def __init__(self, page: Page, url: str, key: str) -> None:
        self.page, self.url, self.key = page, url, key
        self.script_errors: list[str] = []
        self.questions: list[str] = []
        self.agrees = True
        page.on("pageerror", lambda error: self.script_errors.append(error.message))
        page.on("dialog", self._answer)

    def _answer(self, dialog: Dialog) -> None:
        self.questions.append(dialog.message)
        if self.agrees:
            dialog.accept()
        else:
            dialog.dismiss()

    def api(self, route: str, body: object = None, key: str | None = None) -> Json:
        """`route` is a method and a path, such as `GET /jobs`."""
        method, path = route.split()
        headers = {"authorization": f"Bearer {key or self.key}"}
        reply = self.page.request.fetch(self.url + path, method=method, headers=headers, data=body)
        assert reply.ok, reply.text()
        answer: Json = reply.json()
        return answer

    def submit(self, key: str | None = None, **body: object) -> str:
        """Returns the new job's path."""
        return f"/jobs/{self.api('POST /jobs', body, key)['job_id']}"

    def until(self, job: str, holds: Callable[[Json], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds(view := self.api(f"GET {job}")):
            assert time.monotonic() < deadline, view
            self.page.wait_for_timeout(100)

    def finished(self, key: str | None = None, **body: object) -> str:
        job = self.submit(key, **body)
        self.until(job, lambda view: view["ended_at"] is not None)
        return job

    def open(self, path: str = "/") -> None:
        self.page.goto(f"{self.url}#{path}")

    def sign_in(self, key: str) -> None:
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name: str) -> Locator:
        return self.page.locator(f"[name={name}]")

    def card(self, title: str) -> Locator:
        return self.page.locator(".card", has=self.page.get_by_role("heading", name=title))

    def figure(self, name: str) -> Locator:
        return self.page.locator(".figure", has=self.page.locator(f"dt:text-is('{name}')"))

    def press(self, tag: str, name: str) -> None:
        """By keyboard alone."""
        expect(self.page.locator(tag, has_text=name).first).to_be_enabled()
        for _ in range(100):
            if self.page.locator(f"{tag}:focus", has_text=name).count():
                self.page.keyboard.press("Enter")
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the keyboard does not reach {name}")

    def double_click(self, button: Locator) -> None:
        """With the pause of a real one, in which the page can change under the pointer."""
        button.click()
        self.page.wait_for_timeout(150)
        self.page.mouse.down(click_count=2)
        self.page.mouse.up(click_count=2)

    def sees_state(self, state: str) -> None:
        expect(self.page.locator(".title .badge")).to_have_text(state)

    def sees_rows(self, indices: Iterable[int]) -> None:
        expect(self.page.locator(".results .index")).to_have_text([str(it) for it in indices])

    def sees_alert(self, words: str) -> None:
        expect(self.page.get_by_role("alert").filter(has_text=words).first).to_be_in_viewport()
