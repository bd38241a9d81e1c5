"""Debian's Chromium, which can reach nothing but loopback, and a tab with the dashboard in it."""

import contextlib
import shutil

from .environment import require

# To the browser this is another machine, so it withholds crypto.subtle and the like.
REMOTE_NAME = "storage.test"
FLAGS = [
    "--disable-background-networking",
    "--disable-gpu",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {REMOTE_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TIMEOUT_MS = 60_000


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium-headless-shell") or require("chromium")
    with require(module="playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


class Tab:
    """`options` are those of Playwright's new_context()."""

    def __init__(self, browser, server, host="127.0.0.1", **options):
        self.server = server
        self.origin = server.endpoint.replace(server.host, host)
        self.requests, self.complaints = [], []
        self.page = browser.new_page(**options)
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("request", lambda request: self.requests.append(request))
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("dialog", lambda dialog: self.complaints.append(dialog.message))

    def open(self):
        self.page.goto(self.origin)
        return self

    def sign_in(self, access_key=None, secret_key=None):
        self.page.get_by_label("Access key").fill(access_key or self.server.access_key)
        self.page.get_by_label("Secret key").fill(secret_key or self.server.secret_key)
        self.page.keyboard.press("Enter")
        return self

    def shown(self, selector, text=None):
        """Waits until such an element is visible, and gives its text."""
        found = self.page.locator(selector, has_text=text).first
        found.wait_for()
        return found.inner_text()

    def cells(self, selector, text):
        """Those of the table's row that has the text, once there is one."""
        return [cell.strip() for cell in self.shown(f"{selector} tbody tr", text).split("\t")]
