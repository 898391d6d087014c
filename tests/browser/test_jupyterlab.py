"""The chapters read properly, and a lab responds, in a real JupyterLab served on loopback."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from browser.playground_driver import PlaygroundDriver
from implicit_bias.plots.publishing import BUILD_VARIABLE

CHAPTERS = Path(__file__).parents[2] / "chapters"
SOLUTION = "#### Solution"
RAW = re.compile(r"\$|:::|\{(?:eq|admonition)\}|:(?:class|name):|\]\(|\*\*|\)=|\?\?|\\[a-zA-Z]{2}")
TEX_ERRORS = "span.text-yellow-600[title]"  # as jupyterlab-myst marks them
PROSE = """cells => cells.map(cell => {
  const copy = cell.cloneNode(true);
  copy.querySelectorAll("pre, code").forEach(part => part.remove());
  return copy.textContent;
})"""
# KaTeX still parses every formula, and an error is kept whole. Laying out the rest would take
# most of the time, so each valid formula becomes its outer element.
EMPTY_FORMULAS = """{
  const property = Object.getOwnPropertyDescriptor(Element.prototype, "innerHTML");
  const outerTag = /^<span class="katex(-display)?">/;
  Object.defineProperty(Element.prototype, "innerHTML", {
    ...property,
    set(html) { property.set.call(this, outerTag.exec(html)?.[0] ?? html); },
  });
}"""
TIMEOUT_SECONDS = 120
CELL = """
from implicit_bias import labs, plots

@labs.lab("line", caption="A line.", alt="A rising line.", slope=labs.Slider("Slope", [1, 2, 3]))
def line(slope):
    panel = plots.Panel(plots.Curve([0, 1], [0, slope]), ylim=(0, 3))
    return labs.Frame(panel, readout=f"It ends at {slope}.")
"""


def condense_notebook(path):
    """A chapter with all its text up to the last solution in one cell, and the rest as stored.

    JupyterLab renders the whole notebook again for each cell, which is slow in a long one.
    """
    notebook = nbformat.read(path, as_version=4)
    cells = notebook.cells
    last = max((k for k, cell in enumerate(cells) if cell.source == SOLUTION), default=len(cells))
    text = "\n\n".join(cell.source for cell in cells[:last] if cell.cell_type == "markdown")
    notebook.cells = [nbformat.v4.new_markdown_cell(text), *cells[last:]]
    return notebook


def read_port(runtime):
    """The server's port, or None until it has finished writing that down."""
    with suppress(StopIteration, json.JSONDecodeError):
        return json.loads(next(runtime.glob("jpserver-*.json")).read_bytes())["port"]


@pytest.fixture(scope="module")
def jupyter(browser, tmp_path_factory):
    """One page of one server, which works on a copy of the chapters."""
    tmp_path = tmp_path_factory.mktemp("jupyter")
    for path in CHAPTERS.glob("*.ipynb"):
        nbformat.write(condense_notebook(path), tmp_path / path.name)
    shutil.copytree(CHAPTERS, tmp_path / "whole")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "lab.ipynb")
    notebook.cells = [nbformat.v4.new_markdown_cell(r"$x^2$ and $x^2^2$")]
    nbformat.write(notebook, tmp_path / "invalid.ipynb")
    token = secrets.token_hex()
    directory_variables = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    )
    environment = os.environ | {name: str(tmp_path / name) for name in directory_variables}
    environment["JUPYTER_TOKEN"] = token
    environment.pop(BUILD_VARIABLE, None)
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"),
        "--LabApp.news_url=None",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log = tmp_path / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=output)
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (port := read_port(tmp_path / "JUPYTER_RUNTIME_DIR")):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text(
                encoding="utf-8"
            )
            time.sleep(0.2)
        with browser.new_context(viewport={"width": 1280, "height": 1000}) as context:
            context.set_default_timeout(1000 * TIMEOUT_SECONDS)
            context.add_init_script(EMPTY_FORMULAS)
            page = context.new_page()
            page.goto(f"http://127.0.0.1:{port}/lab?token={token}")
            page.locator(".jp-Launcher").wait_for()
            page.evaluate("jupyterapp.restored.then(() => null)")
            yield page
    finally:
        server.terminate()
        server.wait()


def open_notebook(page, path, kernel):
    page.evaluate(
        """async ([path, shouldStart]) => {
          // The launcher stays. Otherwise a new one would open, perhaps over the notebook.
          for (const widget of [...jupyterapp.shell.widgets("main")]) {
            if (widget.context) widget.dispose();
          }
          const kernelPreference = { shouldStart, canStart: shouldStart };
          const options = { path, kernelPreference };
          const panel = await jupyterapp.commands.execute("docmanager:open", options);
          await panel.context.ready;
        }""",
        [path, kernel],
    )


def wait_for_kernel(page):
    page.wait_for_function(
        """() => {
          const session = jupyterapp.shell.currentWidget?.sessionContext;
          return session?.isReady && session.kernelDisplayStatus === "idle";
        }"""
    )


@pytest.mark.parametrize("name", sorted(path.name for path in CHAPTERS.glob("*.ipynb")))
def test_a_chapter_reads_properly(jupyter, name):
    cells = condense_notebook(CHAPTERS / name).cells
    texts = [cell.source for cell in cells if cell.cell_type == "markdown"]
    source = "\n".join(texts)
    open_notebook(jupyter, name, kernel=False)
    rendered = jupyter.locator(".jp-Notebook .jp-MarkdownCell .myst")
    expect(rendered).to_have_count(len(texts))
    expect(rendered.locator(".myst-admonition")).to_have_count(source.count(":::{admonition}"))
    expect(rendered.locator(".katex-display")).to_have_count(source.count("$$") // 2)
    # A reference reads "??" until the cell that it points into has been parsed.
    expect(rendered.get_by_text("??")).to_have_count(0)
    assert rendered.locator(TEX_ERRORS).all_text_contents() == []
    prose = rendered.evaluate_all(PROSE)
    assert [text[max(m.start() - 40, 0) :][:80] for text in prose for m in RAW.finditer(text)] == []

    if len(cells) > 1:
        heading, solution = (jupyter.locator(".jp-Notebook .jp-Cell").nth(k) for k in (1, 2))
        expect(solution).to_be_hidden()
        heading.locator(".jp-showHiddenCellsButton").dispatch_event("click")
        expect(solution).to_be_visible()


def test_an_invalid_formula_is_detected(jupyter):
    open_notebook(jupyter, "invalid.ipynb", kernel=False)
    expect(jupyter.locator(".jp-Notebook .katex:empty")).to_have_count(1)
    expect(jupyter.locator(f".jp-Notebook {TEX_ERRORS}")).to_have_text("x^2^2")


def test_a_link_lands_on_its_theorem_in_another_chapter(jupyter):
    open_notebook(jupyter, "whole/13-which-margin.ipynb", kernel=False)
    # The URL gains /files/ once JupyterLab handles the link. Before, a click leaves the app.
    jupyter.locator(".jp-Notebook a[href*='/files/']", has_text="Theorem 5.1").first.click()
    expect(jupyter.locator("#jp-main-dock-panel .lm-mod-current")).to_have_text("05-adam.ipynb")
    theorem = jupyter.locator(
        ".myst-admonition-header:visible", has_text=re.compile("^Theorem 5.1")
    )
    expect(theorem).to_be_in_viewport()
    wait_for_kernel(jupyter)  # so that the next test does not close a notebook that is starting


def test_a_slider_redraws_the_lab(jupyter):
    page = jupyter
    open_notebook(page, "lab.ipynb", kernel=True)
    wait_for_kernel(page)
    page.locator(".jp-Notebook .cm-content").first.click()
    page.keyboard.press("Shift+Enter")
    lab = page.locator(".ib-lab")
    lab.get_by_text("It ends at 1.").wait_for()
    image = lab.get_by_alt_text("A rising line.")
    expect(image).to_have_attribute("src", re.compile("."))
    first = image.get_attribute("src")

    lab.get_by_role("slider").press("ArrowRight")
    lab.get_by_text("It ends at 2.").wait_for()
    expect(image).to_be_visible()
    expect(image).not_to_have_attribute("src", first)

    lab.get_by_role("button", name="Reset").click()
    lab.get_by_text("It ends at 1.").wait_for()
    expect(image).to_have_attribute("src", first)


def test_two_playgrounds_work_in_jupyterlab(jupyter):
    page = jupyter
    open_notebook(page, "lab.ipynb", kernel=True)
    page.evaluate(
        """async code => {
          const { content, sessionContext } = jupyterapp.shell.currentWidget;
          await sessionContext.ready;
          await sessionContext.session.kernel.info;
          content.widgets[0].model.sharedModel.setSource(code);
          await jupyterapp.commands.execute("notebook:run-all-cells");
        }""",
        "from implicit_bias import labs\nlabs.playground()\nlabs.playground()",
    )
    outputs = page.locator(".jp-OutputArea-child:has(.pg)")
    expect(outputs).to_have_count(2)
    first, second = map(PlaygroundDriver, outputs.all())
    assert first.read_row("Adam")[2] > 99
    expect(first.lab.get_by_role("button", name="Copy link")).to_have_count(0)

    # Each label belongs to its own playground's control.
    second.lab.get_by_label("Step t").press("End")
    assert second.read_row("Adam")[1] > 99.5 > first.read_row("Adam")[1]

    # JupyterLab has its own uses for these keys.
    for key in ["Shift+ArrowUp", "ArrowLeft", "c"]:
        first.points.first.press(key)
    expect(first.points.first).to_have_accessible_name("Point 1, negative, at (0.39, 0.2)")
    expect(second.points.first).to_have_accessible_name("Point 1, positive, at (0.4, 0.1)")
    first.press("Reset")
    expect(first.points.first).to_have_accessible_name("Point 1, positive, at (0.4, 0.1)")
