"""A tab in the system's Chromium, which can reach no host but this one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, expect, sync_playwright

NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
PATIENCE_MS = 60_000


@contextmanager
def new_tab() -> Iterator[Page]:
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        tab = playwright.chromium.launch(executable_path=program, args=[NO_OTHER_HOST]).new_page()
        tab.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        yield tab
