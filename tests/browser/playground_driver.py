"""Operate a playground, on the site or in JupyterLab."""

from implicit_bias.labs.playground import METHODS, PRESETS

SIGNED = {name: [[y * a, y * b] for a, b, y in points] for name, points in PRESETS.items()}
DRAWN = """lab => lab.querySelector(".pg[data-busy=false]")
  && [...lab.querySelectorAll("svg, table")].map(part => part.innerHTML).join("")"""


class PlaygroundDriver:
    """Uses a playground."""

    def __init__(self, lab):
        self.page, self.lab = lab.page, lab
        self.points, self.status = lab.locator(".pg-point"), lab.locator(".pg-status")
        lab.locator(".pg-plane").scroll_into_view_if_needed()
        self.get_markup()

    @classmethod
    def open(cls, page, url):
        page.bring_to_front()  # Firefox gives the focus to no other page
        page.goto(url)
        return cls(page.locator("[data-lab=playground]"))

    def get_markup(self):
        """The drawing, once every run has finished. It never holds a number that is not one."""
        drawn = self.page.wait_for_function(DRAWN, arg=self.lab.element_handle()).json_value()
        assert "NaN" not in drawn and "Infinity" not in drawn
        return drawn

    def press(self, name):
        self.lab.get_by_role("button", name=name, exact=True).click()

    def get_pixel(self, a, b):
        self.lab.locator(".pg-plane").evaluate(
            "e => e.scrollIntoView({behavior: 'instant', block: 'center'})"
        )
        box = self.lab.locator(".pg-plane").bounding_box()
        x, y = 0.5 + a / 2.2, 0.5 - b / 2.2
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def read_row(self, name):
        self.get_markup()
        cells = self.lab.locator("tbody tr").nth(METHODS.index(name)).locator("td")
        return [float(text[:-1].replace("−", "-")) for text in cells.all_inner_texts()]
