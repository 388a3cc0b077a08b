"""Opens a results page in Chromium, and prints its list once the job has succeeded."""

import shutil
import sys

from playwright.sync_api import sync_playwright

NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

with sync_playwright() as playwright:
    chromium = shutil.which("chromium")
    page = playwright.chromium.launch(executable_path=chromium, args=[NO_OTHER_HOST]).new_page()
    page.goto(sys.argv[1])
    page.get_by_text("succeeded").wait_for(timeout=60_000)
    print(*page.get_by_role("listitem").all_inner_texts(), sep="\n")
