from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import needs

# No name resolves, so neither the page nor the browser can reach beyond loopback.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@contextmanager
def chromium():
    program = needs.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)
