"""Functions that several browser test modules use."""

import json
import re
from functools import cache

import turbohtml
from axe_playwright_python.sync_playwright import Axe

PHONE = {"width": 390, "height": 800}
DESKTOP = {"width": 1280, "height": 800}
# MathJax and smooth scrolling would both move an element from under the pointer.
STABLE_OPTIONS = {"typeset": False, "reduced_motion": "reduce"}
TEX_ERRORS = "mjx-merror, .math:not(:has(mjx-container))"
RAW_TEX = re.compile(r"\\|\$")
# A change of size reaches its observers in one frame, and they redraw in the next.
WAIT_UNTIL_STABLE = """async () => {
  const isBusy = () => document.fonts.status === "loading"
    || document.getAnimations().some(animation => animation.playState === "running")
    || document.querySelector(".ib-figure[data-busy]");
  await window.MathJax?.startup?.promise;
  for (let idleFrames = 0; idleFrames < 3; idleFrames = isBusy() ? 0 : idleFrames + 1) {
    await new Promise(requestAnimationFrame);
  }
  return true;
}"""


def wait_until_stable(page):
    """Wait until formulas, fonts, transitions and figures have stopped changing the layout."""
    page.wait_for_function(WAIT_UNTIL_STABLE)


def open_typeset_page(page, url):
    page.goto(url)
    page.evaluate(
        "window.MathJax?.startup?.promise?.then(() => document.fonts.ready).then(() => 0)"
    )


def open_folds(page):
    page.locator("article details").evaluate_all("folds => folds.forEach(f => f.open = true)")


def set_theme(page, theme):
    """As the site's switch does. Firefox cannot be told to prefer a theme once it is running."""
    page.evaluate("theme => { document.documentElement.dataset.theme = theme; }", theme)


def find_axe_violations(page, selector, **options):
    """Return (impact, description) pairs."""
    # Preloading looks for a stylesheet's imports in the wrong directory.
    options |= {"resultTypes": ["violations"], "preload": False}
    axe = Axe("0") if page.evaluate("'axe' in window") else Axe()  # its script is slow to load
    return [
        (node["impact"], f"{violation['id']}: {node['html'][:120]} {node['failureSummary']}")
        for violation in axe.run(page, selector, options).response["violations"]
        for node in violation["nodes"]
    ]


@cache
def parse_html(path):
    """Return a page's document, which tests share and so must not change."""
    return turbohtml.parse(path.read_text(encoding="utf-8"))


def read_constants(path):
    lines = re.findall(r"^const (\w+) = (.*);$", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {name: json.loads(value) for name, value in lines}
