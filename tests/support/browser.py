"""Headless Chromium, which can reach no host but loopback."""

import os

from selenium import webdriver

from support.programs import program

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
# Of all the text in view, by WCAG's formula.
_LEAST_CONTRAST = """
const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((each) => each / 255)
  .map((each) => each <= 0.04045 ? each / 12.92 : ((each + 0.055) / 1.055) ** 2.4)
  .reduce((sum, each, index) => sum + each * [0.2126, 0.7152, 0.0722][index], 0.05);
const behind = (element) => {
  const colour = getComputedStyle(element).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
};
return Math.min(...[...document.querySelectorAll("body *")].filter((each) => each.checkVisibility()).map((each) => {
  const ratio = light(getComputedStyle(each)[each instanceof SVGTextElement ? "fill" : "color"]) / light(behind(each));
  return Math.max(ratio, 1 / ratio);
}));
"""


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        for flag in (*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # Chromium puts a socket in the temporary folder, and a test's has too long a path for that.
        super().__init__(options, webdriver.ChromeService(program("chromedriver"), env=os.environ | {"TMPDIR": "/tmp"}))

    def show(self, file, *, width=1200, scheme="light", scripts=True):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        self.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.get(file.as_uri())

    def each(self, selector, expression):
        """`expression` is JavaScript about `each`. Elements that are not in view are left out."""
        found = "[...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
        return self.execute_script(f"return {found}.map((each) => {expression})", selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "each.innerText")]

    def press(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def unfold(self):
        self.execute_script("for (const each of document.querySelectorAll('details')) each.open = true")

    @property
    def least_contrast(self):
        return self.execute_script(_LEAST_CONTRAST)

    @property
    def complaints(self):
        return [entry["message"] for entry in self.get_log("browser")]
