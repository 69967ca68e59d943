"""Headless Chromium for tests of pages. `conftest.py` offers these fixtures to every test."""

import shutil
from dataclasses import dataclass, field

import pytest

# Without these Chromium calls its makers' hosts as it starts.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@dataclass
class Tab:
    """A Playwright page, with the address of every request it made and everything it complained of.

    A breach of a Content-Security-Policy is a console error, so it is among the `problems`.
    """

    page: object
    requests: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __post_init__(self):
        self.page.set_default_timeout(20_000)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("console", self._logged)
        self.page.on("dialog", self._asked)

    def _logged(self, message):
        if message.type in ("error", "warning"):
            self.problems.append(message.text)

    def _asked(self, dialog):
        self.problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()


# Playwright keeps an event loop running in this thread, and `asyncio.run` fails while it does. So
# a browser lasts for one module, not for the session.
@pytest.fixture(scope="module")
def chromium():
    """The `chromium` on PATH, as a Playwright browser."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    """A fresh `Tab`."""
    context = chromium.new_context(viewport={"width": 1100, "height": 800})
    yield Tab(context.new_page())
    context.close()
