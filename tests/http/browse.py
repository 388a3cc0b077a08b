"""Opens the example page in Chromium: browse.py URL STATE...

It prints each state once the page shows it, and then the page's results and summary.
"""

import sys

from chromium import new_tab
from playwright.sync_api import expect

with new_tab() as tab:
    url, *states = sys.argv[1:]
    tab.goto(url)
    for state in states:
        expect(tab.locator("#state")).to_contain_text(state)
        print(state, flush=True)
    for text in tab.locator("li, #summary:not(:empty)").all_inner_texts():
        print(" ".join(text.split()))
