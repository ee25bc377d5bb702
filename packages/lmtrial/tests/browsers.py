"""A reader at a page, in Chromium or in Firefox. Playwright cannot drive Debian's Firefox, so Marionette does."""

import base64
import contextlib
import json
import socket
import subprocess
import time

_PREFERENCES = {"marionette.port": 0, "browser.shell.checkDefaultBrowser": False, "network.dns.disabled": True}
_SETTLED = """async () => {
  while (!document.querySelector('#list[aria-busy="false"]')) await new Promise((go) => setTimeout(go, 10));
}"""


class Reader:
    """What a test does at a page. A browser supplies `run`, which calls a function there, and the ways to move."""

    def settle(self):
        self.run(_SETTLED)

    def open(self, path):
        self.visit(path)
        self.settle()
        return self

    def choose(self, selector, words):
        """Picks an option by its words, or types them into a box."""
        self.run(
            """([selector, words]) => {
              const control = document.querySelector(selector);
              control.value = control.options ? [...control.options].find((each) => each.text === words).value : words;
              control.dispatchEvent(new Event("input", { bubbles: true }));
            }""",
            [selector, words],
        )
        self.settle()

    def click(self, selector):
        self.run(
            "async (it) => { document.querySelector(it).click(); await new Promise((go) => setTimeout(go, 100)); }",
            selector,
        )
        self.settle()

    def texts(self, selector):
        return self.run("(it) => [...document.querySelectorAll(it)].map((each) => each.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def choice(self, selector):
        script = (
            "(it) => { const one = document.querySelector(it); return one.selectedOptions?.[0].text ?? one.value; }"
        )
        return self.run(script, selector)


class Chromium(Reader):
    def __init__(self, open_page):
        self._open_page, self.page = open_page, None

    def visit(self, path):
        self.page = self._open_page(path)

    def run(self, function, argument=None):
        return self.page.evaluate(function, argument)

    def leave_and_come_back(self):
        self.page.goto("about:blank")
        self.page.go_back()
        self.settle()

    def on_a4(self):
        return self.page.pdf(format="A4")


class Firefox(Reader):
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("WebDriver:NewSession")

    def send(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def visit(self, path):
        """By way of another page, since the same address would only be loaded again, with its filters."""
        self._leave()
        self.send("WebDriver:Navigate", url=path.absolute().as_uri())

    def _leave(self):
        self.send("WebDriver:Navigate", url="about:blank")

    def run(self, function, argument=None):
        return self.send("WebDriver:ExecuteScript", script=f"return ({function})(arguments[0])", args=[argument])[
            "value"
        ]

    def leave_and_come_back(self):
        self._leave()
        self.send("WebDriver:Back")
        self.settle()

    def on_a4(self):
        return base64.b64decode(self.send("WebDriver:Print", page={"width": 21.0, "height": 29.7})["value"])


@contextlib.contextmanager
def firefox(program, profile):
    """Offline, with a profile of its own, and listening on a port of loopback that it chooses."""
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--offline", "--marionette", "--no-remote", "--profile", profile]
    port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not (port.exists() and port.read_text().strip()):
                assert process.poll() is None, "Firefox ended"
                assert time.monotonic() < deadline, "Firefox did not start"
                time.sleep(0.1)
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as link,
                link.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()
