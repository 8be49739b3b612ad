"""A backend of matplotlib's that shows a figure by sending it as a result."""

from __future__ import annotations

import base64
import io
from importlib import import_module
from typing import Any

from . import charts
from .results import attempt, display

_open_figures = import_module("matplotlib._pylab_helpers").Gcf

FigureManager = type(
    "FigureManager",
    (import_module("matplotlib.backend_bases").FigureManagerBase,),
    {"show": lambda manager: display(manager.canvas.figure)},
)
FigureCanvas = type(
    "FigureCanvas",
    (import_module("matplotlib.backends.backend_agg").FigureCanvasAgg,),
    {"manager_class": FigureManager},
)


def show(*, block: bool | None = None) -> None:
    """Sends the open figures and closes them, as a notebook does."""
    try:
        for manager in sorted(_open_figures.get_all_fig_managers(), key=lambda manager: int(manager.num)):
            figure = manager.canvas.figure
            if len(figure.get_children()) > 1:  # one is its background
                display(figure)
    finally:
        _open_figures.destroy_all()


def render(figure: Any) -> dict[str, object]:
    """Also closes the figure, or the end of the cell would show it again."""
    png = io.BytesIO()
    try:
        figure.savefig(png, format="png", bbox_inches="tight")
        return {"png": base64.b64encode(png.getvalue()).decode(), "chart": attempt("the chart's data", lambda: charts.describe(figure))}
    finally:
        _open_figures.destroy_fig(figure)
