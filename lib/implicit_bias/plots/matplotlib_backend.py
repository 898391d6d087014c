"""Draw a scene with matplotlib, for Jupyter, for print, and for pages without scripts."""

from functools import partial
from io import BytesIO
from math import ceil
from textwrap import fill
from typing import Any, Literal, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.scale import FuncScale
from matplotlib.transforms import Bbox, Transform
from PIL import Image

from .axes import to_positions, to_values
from .scene import LegendEntry, PanelScene, Scene, Shape

_POINTS_PER_PIXEL = 0.75
_MARKERS = {
    "circle": ("o", 1.0),
    "square": ("s", 0.9),
    "triangle": ("^", 1.15),
    "inverted_triangle": ("v", 1.15),
    "diamond": ("D", 0.85),
    "star": ("*", 1.5),
    "x": ("x", 0.8),
}
_RC_PARAMS: Any = {
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "text.parse_math": False,
    "text.color": "#22262b",
    "axes.labelcolor": "#22262b",
    "axes.edgecolor": "#a9afb7",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # automatic placement would measure the axes at every layout pass
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.constrained_layout.wspace": 0.05,
    "grid.color": "#eceef0",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.columnspacing": 1.3,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "xtick.color": "#a9afb7",
    "ytick.color": "#a9afb7",
    "xtick.labelcolor": "#555c65",
    "ytick.labelcolor": "#555c65",
}


def render_scene(scene: Scene, file_format: str = "png", dpi: int = 150) -> bytes:
    """Return the scene as the bytes of a file, in one of matplotlib's formats."""
    with matplotlib.rc_context(_RC_PARAMS):
        file = BytesIO()
        figure = _make_figure(scene)
        FigureCanvasAgg(figure)  # keeps one renderer, and so its cache of text sizes
        # Lay out once, without drawing. With any engine left, even "none", savefig draws twice.
        cast(LayoutEngine, figure.get_layout_engine()).execute(figure)
        figure.set_layout_engine(None)
        # The layout of panels with equal scales can leave a label just over the edge.
        bounds = Bbox.union([figure.bbox_inches, figure.get_tightbbox().padded(0.02)])
        figure.savefig(file, format=file_format, dpi=dpi, facecolor="white", bbox_inches=bounds)
    return file.getvalue()


def draw_scene(scene: Scene, axes: object) -> None:
    """Draw each panel into one of the given axes, keeping their fonts and frame."""
    panels = scene["panels"]
    targets = np.ravel(np.array(axes, dtype=object))
    if not all(isinstance(target, Axes) for target in targets):
        raise ValueError(f"axes must be a matplotlib Axes, or a list of them, not {axes!r:.60}")
    if len(targets) != len(panels):
        raise ValueError(
            f"give one Axes for each panel: the figure has {len(panels)}, and got {len(targets)}"
        )
    shared = scene["legend"]
    with matplotlib.rc_context({"text.parse_math": False}):
        for target, panel in zip(targets, panels, strict=True):
            _draw_panel(target, panel, label_width=70, use_data_units=True)
            if panel["title"]:
                target.set_title(panel["title"], parse_math=False)
            _draw_legend(target, panel["legend"] or shared, 1)
            shared = []


def convert_to_webp(png: bytes) -> bytes:
    """Return a PNG as a much smaller WebP, to embed in a page of the site."""
    file = BytesIO()
    Image.open(BytesIO(png)).convert("RGB").save(file, format="webp", quality=85, method=2)
    return file.getvalue()


def _make_figure(scene: Scene) -> Figure:
    """Lengths are in inches, and those of text in characters."""
    panels = scene["panels"]
    column_count = scene["columns"]
    row_count = ceil(len(panels) / column_count)
    width = {1: 6.4, 2: 8.0}.get(column_count, 8.8)
    panel_width = width / column_count
    frame_heights = [
        (panel_width - (0 if panel["is_picture"] else 0.7)) * (panel["aspect"] or 0.78)
        for panel in panels
    ]
    panel_height = min(max(frame_heights), 3.6 if panels[0]["aspect"] else 3.0)
    panel_height += 0.3 if all(panel["is_picture"] for panel in panels) else 0.7
    legend_columns = [_count_legend_columns(each["legend"], panel_width - 0.6) for each in panels]
    legend_rows = max(
        ceil(len(panel["legend"]) / columns)
        for panel, columns in zip(panels, legend_columns, strict=True)
    )
    shared_columns = _count_legend_columns(scene["legend"], width)
    legend_height = 0.19 * (row_count * legend_rows + ceil(len(scene["legend"]) / shared_columns))
    figure = Figure(figsize=(width, row_count * panel_height + legend_height), layout="constrained")
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _draw_panel(axes, panel, round(12 * panel_width))
        axes.set_anchor("N")
        if panel["title"]:
            title = fill(panel["title"], round(10.5 * panel_width))
            axes.set_title(title, pad=7 + 12.5 * legend_rows)
        above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
        _draw_legend(axes, panel["legend"], legend_columns[index], **above)
    _draw_legend(figure, scene["legend"], shared_columns, loc="outside upper center")
    return figure


def _count_legend_columns(entries: list[LegendEntry], max_width: float) -> int:
    widths = [0.55 + 0.068 * len(entry["key"]) for entry in entries]
    for column_count in range(len(entries), 1, -1):
        if sum(column.max() for column in np.array_split(widths, column_count)) < max_width:
            return column_count
    return 1


def _draw_legend(
    parent: Axes | Figure, entries: list[LegendEntry], column_count: int, **options: Any
) -> None:
    handles = [
        Patch(color=entry["colour"][0], alpha=entry["alpha"], linewidth=0)
        if entry["kind"] == "area"
        else Line2D([], [], **_get_line_properties(entry))
        for entry in entries
    ]
    if entries:
        parent.legend(handles, [entry["key"] for entry in entries], ncols=column_count, **options)


def _get_line_properties(shape: LegendEntry) -> dict[str, Any]:
    colour = to_rgba(shape["colour"][0], shape["alpha"])
    marker, scale = _MARKERS.get(shape.get("marker") or "", ("", 1))
    line_style = (0, (4, 2.6)) if shape.get("dashed") else "-"
    is_ring = shape["kind"] == "points" and shape.get("size", 9) > 6
    hollow_colour = "none" if is_ring else "white"
    return {
        "color": colour,
        "linestyle": "none" if shape["kind"] == "points" else line_style,
        "linewidth": shape.get("width", 1) * _POINTS_PER_PIXEL,
        "marker": marker,
        "markersize": shape.get("size", 6.5) * scale * _POINTS_PER_PIXEL,
        "markeredgewidth": 1 if shape.get("hollow") or marker == "x" else 0.4,
        "markerfacecolor": hollow_colour if shape.get("hollow") else colour,
    }


def _draw_panel(
    axes: Axes, panel: PanelScene, label_width: int, use_data_units: bool = False
) -> None:
    """With `use_data_units` a log axis takes values, not positions, so a reader can add to it."""
    for name, axis, scene in (("x", axes.xaxis, panel["x"]), ("y", axes.yaxis, panel["y"])):
        scale = scene["scale"] if use_data_units else "linear"
        functions = partial(to_positions, scale), partial(to_values, scale)
        scales: dict[str, Any] = {f"{name}scale": "linear"}
        if scale != "linear":
            scales[f"{name}scale"] = FuncScale(axis, functions)
        axes.update(scales)
        positions = [position for position, _ in scene["ticks"]]
        axis.set_ticks(to_values(scale, positions), [label for _, label in scene["ticks"]])
        axes.update({f"{name}lim": to_values(scale, scene["range"])})
        axis.set_label_text(fill(scene["label"], min(label_width, 70 if name == "x" else 42)))
    for shape in panel["shapes"]:
        _draw_shape(axes, shape)
    aspect: Literal["equal", "auto"] = "equal" if panel["aspect"] else "auto"
    axes.set_aspect(aspect)
    axes.set_frame_on(not panel["is_picture"])


def _draw_shape(axes: Axes, shape: Shape) -> None:
    transform = axes.transLimits + axes.transAxes  # without the scale, since these are positions
    x, y = shape["x"], shape["y"]
    colour = shape["colour"][0]
    match shape["kind"]:
        case "image":
            _draw_image(axes, shape, transform)
        case "area":
            for part in np.ma.clump_unmasked(np.ma.masked_invalid(x + y)):
                fill_colour = to_rgba(colour, shape["alpha"])
                axes.fill(x[part], y[part], color=fill_colour, linewidth=0, transform=transform)
        case "text":
            text = axes.text(x[0], y[0], shape["text"], clip_on=True, transform=transform)
            text.update({"color": colour, "ha": shape["align"], "va": "center"})
        case "points":
            axes.plot(x, y, transform=transform, **_get_line_properties(shape))
        case "line" | "arrow":
            (line,) = axes.plot(x, y, transform=transform, **_get_line_properties(shape))
            line.set_marker("")  # only the legend shows it; a curve's markers are separate shapes
    if shape["kind"] == "arrow":
        head = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
        axes.annotate(
            "",
            xy=(x[1], y[1]),
            xytext=(x[1] - 1e-3 * (x[1] - x[0]), y[1] - 1e-3 * (y[1] - y[0])),
            xycoords=transform,
            arrowprops={**head, "mutation_scale": 13},
            annotation_clip=True,
        )


def _draw_image(axes: Axes, shape: Shape, transform: Transform) -> None:
    data = shape["image"]
    image = axes.imshow(
        data["values"].reshape(-1, data["columns"]),
        LinearSegmentedColormap.from_list("", data["colours"][0]),
        clim=data["limits"],
        extent=(*shape["x"], *shape["y"]),
        origin="lower",
        interpolation="nearest",
        zorder=0.8,
        transform=transform,
    )
    if data["colour_bar"]:
        colour_bar = axes.figure.colorbar(image, axes.inset_axes((1.04, 0, 0.04, 1)))
        values, labels = zip(*data["ticks"], strict=True)
        colour_bar.set_ticks(values, labels=labels)
        colour_bar.set_label(fill(data["colour_bar"], 42))
        colour_bar.ax.spines["outline"].set_visible(False)
