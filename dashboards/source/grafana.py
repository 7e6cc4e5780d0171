"""Grafana's JSON: panels, variables and layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from promql import JOB, NONE, PROJECT, UNKNOWN, relabel, unfiltered

Json = dict[str, Any]
Steps = Sequence[tuple[float | None, str]]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
TAG = "bigquery-quota-exporter"
GOOGLE = "https://cloud.google.com/bigquery/docs/troubleshoot-quotas"
# A variable that holds the exporter's address. It must reach a link unescaped.
STATUS_PAGE = "${status_page:raw}"
# Only what needs action is bright. Purple is kept for not knowing.
GREEN, GREY, BLUE, YELLOW, BLIND = "#2b6a3f", "#565a66", "#35598f", "yellow", "dark-purple"
NOT_READ = "Unknown: not being read"
COUNT = "locale"


def thresholds(steps: Steps) -> Json:
    return {"mode": "absolute", "steps": [{"value": value, "color": color} for value, color in steps]}


def words(values: Mapping[int, tuple[str, str]]) -> list[Json]:
    """Shows each whole number, and any fraction above it, as a text in a colour."""
    return [
        {
            "type": "range",
            "options": {"from": value, "to": value + 0.999999999, "result": {"text": text, "color": color}},
        }
        for value, (text, color) in values.items()
    ]


def renamed(names: Mapping[str, str]) -> Json:
    return {"mappings": [{"type": "value", "options": {value: {"text": text} for value, text in names.items()}}]}


def override(name: str, properties: Json, matcher: str = "byName") -> Json:
    return {
        "matcher": {"id": matcher, "options": name},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def _panel(kind: str, title: str, description: str, targets: list[Json], defaults: Json, overrides: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [{"refId": chr(65 + n), "datasource": DATASOURCE, **target} for n, target in enumerate(targets)],
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
    }


def stat(
    title: str,
    description: str,
    expr: str,
    read: str | None,
    *,
    unit: str = COUNT,
    steps: Steps = ((None, GREY),),
    says: Mapping[int, tuple[str, str]] | None = None,
    decimals: int | None = None,
    board: str | None = None,
) -> Json:
    """With no result it says None if `read` has one, and Unknown otherwise."""
    fallback = f" or on () {NONE} * ({read})" if read else ""
    texts = {NONE: ("None", GREEN), UNKNOWN: ("Unknown", BLIND), **(says or {})}
    defaults: Json = {
        "unit": unit,
        "noValue": "Unknown",
        "color": {"mode": "thresholds"},
        "thresholds": thresholds(steps),
        "mappings": [
            {
                "type": "value",
                "options": {str(value): {"text": text, "color": color} for value, (text, color) in texts.items()},
            }
        ],
    }
    if decimals is not None:
        defaults["decimals"] = decimals
    if board:
        defaults["links"] = [link(f"Open the {board} board", board)]
    target = {"expr": f"({expr}){fallback} or on () vector({UNKNOWN})", "instant": True, "range": False}
    options = {
        "colorMode": "background_solid",
        "graphMode": "none",
        "textMode": "value",
        "justifyMode": "center",
        "text": {"valueSize": 30},
        "reduceOptions": {"calcs": ["last"], "fields": "", "values": False},
    }
    return _panel("stat", title, description, [target], defaults, []) | {"options": options}


def graph(
    title: str,
    description: str,
    lines: Sequence[tuple[str, str]],
    read: str | None,
    *,
    present: str = "",
    unit: str = COUNT,
    marks: Steps = (),
    soft_max: float | None = None,
    stacked: bool = False,
    logarithmic: bool = False,
    shade: str = "",
) -> Json:
    """`lines` are expressions and legends. While the first has no series and `read` has, a line named None is 0.

    `present` is a shorter query that has a result when the first line does.
    """
    if read:
        lines = [*lines, (f"0 * ({read}) unless on () ({present or lines[0][0]})", "None")]
    targets = [{"expr": expr, "legendFormat": legend, "range": True} for expr, legend in lines]
    custom: Json = {
        "drawStyle": "line",
        "lineInterpolation": "stepAfter" if stacked else "linear",
        "lineWidth": 1 if stacked else 2,
        "fillOpacity": 45 if stacked else 0,
        "showPoints": "never",
        "spanNulls": False,
        "stacking": {"mode": "normal" if stacked else "none", "group": "A"},
        "thresholdsStyle": {"mode": "dashed" if marks else "off"},
    }
    if soft_max is not None:
        custom["axisSoftMax"] = soft_max
    if logarithmic:
        # Unlike a plain logarithm, this can draw 0.
        custom["scaleDistribution"] = {"type": "symlog", "log": 10, "linearThreshold": 1}
    defaults = {
        "unit": unit,
        "min": 0,
        "noValue": NOT_READ,
        "color": {"mode": "shades", "fixedColor": shade} if shade else {"mode": "palette-classic"},
        "thresholds": thresholds([(None, "transparent"), *marks]),
        "custom": custom,
    }
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}, "custom.lineWidth": 1}
    overrides = [
        override("None", {"color": {"mode": "fixed", "fixedColor": GREY}}),
        override("/^(Limit|Budget)$/", {"color": {"mode": "fixed", "fixedColor": "red"}, **dashed}, "byRegexp"),
        override("Soft limit", {"color": {"mode": "fixed", "fixedColor": "gray"}, **dashed}),
    ]
    legend_options = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
    options = {"legend": legend_options, "tooltip": {"mode": "multi", "sort": "desc"}}
    return _panel("timeseries", title, description, targets, defaults, overrides) | {"options": options}


@dataclass(frozen=True)
class Column:
    """Shows its label, or else the value of its expression. Rows are the series of all expressions, merged."""

    heading: str
    label: str = ""
    expr: str = ""
    width: int | None = None
    style: Json = field(default_factory=dict)


def badge(values: Mapping[int, tuple[str, str]]) -> Json:
    return {
        "mappings": [*words(values), _blank("transparent")],
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "custom.align": "center",
    }


def bar(color: str = "blue") -> Json:
    return {
        "unit": "percentunit",
        "decimals": 0,
        "min": 0,
        "max": 1,
        "color": {"mode": "fixed", "fixedColor": color},
        "custom.cellOptions": {"type": "gauge", "mode": "lcd", "valueDisplayMode": "text"},
    }


def _blank(color: str) -> Json:
    return {"type": "special", "options": {"match": "null+nan", "result": {"text": " ", "color": color}}}


def table(
    title: str,
    description: str,
    columns: Sequence[Column],
    read: str | None,
    *,
    present: str = "",
    hidden: Sequence[str] = (),
) -> Json:
    """The first expression picks and sorts the rows. With none, one says None if `read` has a result, else Unknown.

    `present` is a shorter query that has a result when the first expression does.
    """
    valued = [column for column in columns if column.expr]
    rows = valued[0]
    label = next(column.label for column in columns if column.label)
    notes = [*([relabel(f"NaN * ({read})", label, "None")] if read else []), relabel("vector(NaN)", label, NOT_READ)]
    exprs = [*(column.expr for column in valued), f"({' or on () '.join(notes)}) unless on () ({present or rows.expr})"]
    targets = [{"expr": expr, "format": "table", "instant": True, "range": False} for expr in exprs]

    def value(index: int) -> str:
        return f"Value #{chr(65 + index)}"

    def name(column: Column) -> str:
        return column.label or value(valued.index(column))

    names = [*map(name, columns), *hidden]
    kept = [{"fieldName": value(n), "config": {"id": "isNotNull", "options": {}}} for n in (0, len(valued))]
    organize = {
        "indexByName": {key: index for index, key in enumerate(names)},
        "renameByName": {name(column): column.heading for column in columns},
    }
    transformations = [
        {"id": "merge", "options": {}},
        {"id": "filterByValue", "options": {"type": "include", "match": "any", "filters": kept}},
        {"id": "sortBy", "options": {"sort": [{"field": name(rows), "desc": True}]}},
        {"id": "filterFieldsByName", "options": {"include": {"names": names}}},
        {"id": "organize", "options": organize},
    ]
    # A name is text: a table called 20270101 is no number, and an absent label adds nothing to a link.
    text = {"unit": "string", "mappings": []}
    overrides = [
        override(column.heading, properties)
        for column in columns
        if (
            properties := (text if column.label else {})
            | ({"custom.width": column.width} if column.width else {})
            | column.style
        )
    ]
    # Grafana 12.2 renamed this option.
    overrides += [override(key, text | {"custom.hidden": True, "custom.hideFrom.viz": True}) for key in hidden]
    defaults = {
        "unit": COUNT,
        "mappings": [_blank("text")],
        "color": {"mode": "thresholds"},
        "thresholds": thresholds([(None, "text")]),
        "custom": {"align": "auto", "cellOptions": {"type": "auto"}, "minWidth": 110},
    }
    panel = _panel("table", title, description, targets, defaults, overrides)
    return panel | {"options": {"showHeader": True, "cellHeight": "sm"}, "transformations": transformations}


def link(title: str, board: str, project: str = "${project:queryparam}") -> Json:
    kept = "${datasource:queryparam}&${job:queryparam}&${location:queryparam}&${__url_time_range}"
    return {"title": title, "url": f"/d/bigquery-quota-{board}?{project}&{kept}"}


def variable(name: str, selector: str, label: str = "") -> Json:
    query = f"label_values({selector}, {label or name})"
    return {
        "type": "query",
        "name": name,
        "label": name.capitalize(),
        "datasource": DATASOURCE,
        "query": query,
        "definition": query,
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        # This also matches an absent label, such as the job of a backfill.
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def _status_page() -> Json:
    """The exporter's address. Without one it is Google's page, and what a link appends becomes a fragment."""
    fallback = relabel("vector(1)", "external_url", f"{GOOGLE}#")
    query = f"query_result(topk(1, {unfiltered('bigquery_exporter_web_info')}) or on () {fallback})"
    return {
        "type": "query",
        "name": "status_page",
        "hide": 2,
        "datasource": DATASOURCE,
        "query": query,
        "definition": query,
        "regex": '/external_url="([^"]+)"/',
        "refresh": 2,
        # A link to the board must not be able to say where the board's own links lead.
        "skipUrlSync": True,
    }


PRICE: Json = {
    "type": "textbox",
    "name": "price",
    "label": "Dollars a TiB",
    "query": "6.25",
    "current": {"text": "6.25", "value": "6.25"},
}

# A heading, or a height and panels with their widths.
Line = str | tuple[int, Sequence[tuple[int, Json]]]


def dashboard(name: str, title: str, description: str, lines: Sequence[Line], variables: Sequence[Json] = ()) -> Json:
    panels: list[Json] = []
    y = 0
    for line in lines:
        if isinstance(line, str):
            line = (1, [(24, {"type": "row", "title": line, "collapsed": False, "panels": []})])
        height, cells = line
        x = 0
        for width, panel in cells:
            panels.append({"id": len(panels) + 1, "gridPos": {"x": x, "y": y, "w": width, "h": height}, **panel})
            x += width
        y += height
    # Sources too, so that a project that cannot be read can still be chosen.
    places = '__name__=~"bigquery_quota_usage|bigquery_exporter_source_up"'
    common = [
        {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"},
        variable("job", "bigquery_exporter_build_info"),
        variable("project", f"{{{places}, {JOB}}}"),
        variable("location", f"{{{places}, {JOB}, {PROJECT}}}", "bq_location"),
    ]
    plain = {"icon": "doc", "tooltip": "", "asDropdown": False}
    boards = {"type": "dashboards", "title": "Boards", "url": "", "tags": [TAG], "targetBlank": False}
    runbook = {"type": "link", "title": "Runbook", "url": f"{STATUS_PAGE}/runbook", "tags": [], "targetBlank": True}
    return {
        "uid": f"bigquery-quota-{name}",
        "title": f"BigQuery / {title}",
        "description": description,
        "tags": [TAG],
        "editable": False,
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "links": [
            {**plain, **boards, "includeVars": True, "keepTime": True},
            {**plain, **runbook, "includeVars": False, "keepTime": False},
        ],
        "templating": {"list": [*common, *variables, _status_page()]},
        "panels": panels,
    }
