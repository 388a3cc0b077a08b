"""Opens a results page in Chromium, and prints its list once the job has succeeded."""

import sys

from chromium import new_tab

with new_tab() as tab:
    tab.goto(sys.argv[1])
    tab.get_by_text("succeeded").wait_for()
    print(*tab.get_by_role("listitem").all_inner_texts(), sep="\n")
