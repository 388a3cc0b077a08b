"""Uses the dashboard in Chromium: dashboard.py SCENE URL KEY.

A scene is a function in `scenes`, named as MODULE.FUNCTION.
"""

import sys
from importlib import import_module

from chromium import new_tab
from playwright.sync_api import Request
from scenes.user import User

with new_tab() as tab:
    scene, url, api_key = sys.argv[1:]
    user = User(tab, url, api_key)
    requests: list[Request] = []
    tab.on("request", lambda request: requests.append(request))

    module, function = scene.split(".")
    getattr(import_module(f"scenes.{module}"), function)(user)

    assert not user.script_errors, user.script_errors
    elsewhere = [it.url for it in requests if it.method != "PUT" and not it.url.startswith(url)]
    assert not elsewhere, elsewhere
