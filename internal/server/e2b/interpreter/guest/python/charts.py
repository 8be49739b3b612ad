"""Reads the data back out of a matplotlib figure that has been drawn. Its objects are Any, since it may not be installed."""

from __future__ import annotations

import math
import re
from importlib import import_module
from typing import Any, Dict

from .results import is_a

MAX_POINTS = 100_000

Chart = Dict[str, object]


def describe(figure: Any) -> Chart:
    plots = [axes for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"]
    heading = getattr(figure, "_suptitle", None)
    title = heading.get_text() if heading else None
    if len(plots) > 1:
        return {"type": "superchart", "title": title, "elements": [describe_axes(axes, None) for axes in plots]}
    return describe_axes(plots[0], title) if plots else {"type": "unknown", "title": title, "elements": []}


def describe_axes(axes: Any, title: str | None) -> Chart:
    chart: Chart = {"type": "unknown", "title": axes.get_title() or axes.get_title("left") or title, "elements": []}
    if axes.name != "rectilinear":
        return chart
    for kind, read in ("pie", slices), ("bar", bars), ("box_and_whisker", boxes), ("scatter", dots), ("line", lines):
        elements = read(axes)
        if not elements:
            continue
        chart.update(type=kind, elements=elements)
        for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
            if kind != "pie":
                chart.update(caption(name, axis))
            if kind in ("line", "scatter"):
                chart.update(ticks(name, axis))
        break
    return chart


def caption(name: str, axis: Any) -> Chart:
    label = axis.get_label_text()
    unit = re.search(r"\s\(([^()]+)\)\s*$|\[([^][]+)\]\s*$", label)
    return {f"{name}_label": label or None, f"{name}_unit": unit and (unit[1] or unit[2])}


def ticks(name: str, axis: Any) -> Chart:
    return {
        f"{name}_scale": scale(axis),
        f"{name}_ticks": values(axis, axis.get_ticklocs()),
        f"{name}_tick_labels": [label.get_text() for label in axis.get_ticklabels()],
    }


def scale(axis: Any) -> str:
    converter = type(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter).__name__
    if "Date" in converter or "Period" in converter:
        return "datetime"
    return "categorical" if "Category" in converter else str(axis.get_scale())


def values(axis: Any, places: Any) -> list[object]:
    """Turns places along an axis back into the dates or the categories that they stand for."""
    kind = scale(axis)
    numbers = [float(place) for place in places]
    if kind == "linear":
        return list(numbers)
    return [value(axis, kind, number) if math.isfinite(number) else None for number in numbers]


def value(axis: Any, kind: str, place: float) -> object:
    if kind == "categorical":
        return axis.get_major_formatter()(place) or place
    if kind != "datetime":
        return place
    if getattr(axis, "freq", None):  # pandas counts periods along the axis
        return import_module("pandas").Period(ordinal=int(place), freq=axis.freq).start_time.isoformat() + "+00:00"
    return import_module("matplotlib.dates").num2date(place).isoformat()


def label_of(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def series(axes: Any, found: list[tuple[Any, Any]], noun: str) -> list[Chart]:
    if sum(len(points) for _, points in found) > MAX_POINTS:
        raise ValueError(f"it has over {MAX_POINTS} points")
    return [
        {
            "label": label_of(artist, f"{noun} {i}"),
            "points": list(zip(values(axes.xaxis, points[:, 0]), values(axes.yaxis, points[:, 1]))),
        }
        for i, (artist, points) in enumerate(found)
    ]


def plotted(axes: Any) -> list[Any]:
    """Leaves out rules such as axhline's, which are not in the data's coordinates."""
    return [line for line in axes.lines if line.get_transform() == axes.transData]


def lines(axes: Any) -> list[Chart]:
    return series(axes, [(line, line.get_xydata()) for line in plotted(axes) if len(line.get_xydata())], "Line")


def dots(axes: Any) -> list[Chart]:
    """A line through the dots is taken for a fit, unless it has more points than they do."""
    filled = import_module("numpy").ma.filled
    found = [(c, filled(c.get_offsets(), math.nan)) for c in axes.collections if is_a(c, "matplotlib.collections", "PathCollection")]
    found += [(line, line.get_xydata()) for line in plotted(axes) if line.get_linestyle() == "None"]
    on_lines = sum(len(line.get_xydata()) for line in plotted(axes) if line.get_linestyle() != "None")
    if on_lines > sum(len(points) for _, points in found):
        return []
    return series(axes, [each for each in found if len(each[1])], "Dataset")


def slices(axes: Any) -> list[Chart]:
    return [
        {"label": label_of(wedge, ""), "angle": float(abs(wedge.theta2 - wedge.theta1)), "radius": float(wedge.r)}
        for wedge in axes.patches
        if is_a(wedge, "matplotlib.patches", "Wedge")
    ]


def names_along(axis: Any) -> dict[float, str]:
    """Gives the ticks that name something. Those that only measure the axis do not."""
    if scale(axis) != "categorical" and not is_a(axis.get_major_locator(), "matplotlib.ticker", "FixedLocator"):
        return {}
    texts = axis.get_major_formatter().format_ticks(axis.get_ticklocs())
    return dict(zip(map(float, axis.get_ticklocs()), map(str, texts)))


def name_at(axis: Any, names: dict[float, str], place: float) -> str:
    if names:  # bars in a group stand beside their tick
        return names[min(names, key=lambda tick: abs(tick - place))]
    found = values(axis, [place])[0]
    return f"{found:g}" if isinstance(found, float) else str(found)


def bars(axes: Any) -> list[Chart]:
    found: list[Chart] = []
    for i, group in enumerate(c for c in axes.containers if is_a(c, "matplotlib.container", "BarContainer")):
        lying = getattr(group, "orientation", None) == "horizontal"
        axis = axes.yaxis if lying else axes.xaxis
        names = names_along(axis)
        # A histogram's label is on its first bar.
        name = label_of(group, label_of(group[0], f"Group {i}")) if len(group) else ""
        for bar in group:
            middle = bar.get_y() + bar.get_height() / 2 if lying else bar.get_x() + bar.get_width() / 2
            size = float(bar.get_width() if lying else bar.get_height())
            found.append({"label": name_at(axis, names, float(middle)), "group": name, "value": size})
    return found


def boxes(axes: Any) -> list[Chart]:
    """Matplotlib keeps no record of a box plot, so it is known by its lines: two whiskers, two caps and the median."""
    drawn = [line.get_xydata() for line in plotted(axes)]
    found: list[Chart] = []
    for across, axis in enumerate((axes.xaxis, axes.yaxis)):
        along = 1 - across
        for i in range(len(drawn) - 4):
            low, high, low_cap, high_cap, median = five = drawn[i : i + 5]
            if any(len(line) != 2 for line in five):
                continue
            place = low[0, across]
            if any(whisker[end, across] != place for whisker in (low, high) for end in (0, 1)):
                continue
            levels = (low_cap, low[1, along]), (high_cap, high[1, along]), (median, median[0, along])
            if any(line[end, along] != level for line, level in levels for end in (0, 1)):
                continue
            marks = [line for line in plotted(axes)[i + 5 : i + 7] if line.get_linestyle() == "None"]
            beyond = [float(p[along]) for line in marks for p in line.get_xydata() if p[across] == place]
            found.append(
                {
                    "label": name_at(axis, names_along(axis), float(place)),
                    "min": float(low[1, along]),
                    "first_quartile": float(low[0, along]),
                    "median": float(median[0, along]),
                    "third_quartile": float(high[0, along]),
                    "max": float(high[1, along]),
                    "outliers": [v for v in beyond if not low[1, along] <= v <= high[1, along]],
                }
            )
    return found
