"""The few kinds of panel that the dashboards use. Each returns the SDK's builder, for further settings.

Each names the cluster of what it shows, where the query's result has one.
"""

from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, prometheus, statetimeline, timeseries
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.builders import stat as stat_panel
from grafana_foundation_sdk.builders import table as table_panel
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana import levels

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")


class Column(NamedTuple):
    title: str
    expr: str
    unit: str
    colors: build.ThresholdsConfig | None = None
    mappings: list[model.ValueMapping] | None = None


def total(gauge: str) -> str:
    """The gauge's integral over the time range, in its unit times hours. Time without data adds nothing."""
    return f"sum_over_time(({gauge})[$__range:$__interval]) * $__interval_ms / 3600000"


def stat(title, description, expr, unit, colors=levels.PLAIN, mappings=()):
    """A figure for each series, under the name of its cluster."""
    query = _query(expr).instant().legend_format("{{cluster}} ")  # Grafana would put "Value" for an empty name
    panel = _start(stat_panel.Panel(), title, description, [query], height=4)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).graph_mode(style.BigValueGraphMode.NONE)
    # Named even when it is alone, or the figure of one cluster would pass for that of a silent one.
    panel.text_mode(style.BigValueTextMode.VALUE_AND_NAME)
    panel.wide_layout(False).justify_mode(style.BigValueJustifyMode.CENTER)
    return panel.unit(unit).thresholds(colors).mappings([*mappings, levels.MISSING]).no_value("No data")


def graph(title, description, lines, unit, colors=None):
    """`lines` gives each query by its legend. `colors` are drawn as dashed lines."""
    panel = _start(timeseries.Panel(), title, description, _lines(lines), height=8).unit(unit)
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
    panel.legend(legend.placement(style.LegendPlacement.BOTTOM)).tooltip(tooltip)
    panel.show_points(style.VisibilityMode.NEVER).line_width(1).axis_soft_min(0)
    if unit == "percentunit":
        panel.axis_soft_max(1)
    if colors:
        panel.thresholds(colors).thresholds_style(
            common.GraphThresholdsStyleConfig().mode(style.GraphThresholdsStyleMode.DASHED)
        )
    return panel


def timeline(title, description, lines, meanings):
    """A band for each series, with a word and a colour for each value."""
    panel = _start(statetimeline.Panel(), title, description, _lines(lines), height=8)
    # By thresholds, which is the default, Grafana would merge the values before it names them.
    panel.color_scheme(build.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text"))
    panel.legend(common.VizLegendOptions().show_legend(False)).fill_opacity(80)
    return panel.unit("none").mappings(levels.words(meanings)).merge_values(True).show_value(style.VisibilityMode.AUTO)


def table(title, description, labels, columns, links=None, descending=True):
    """A row for each set of `labels`, sorted by the first column. `links` gives a label's cells a link."""
    labels = ["cluster", *labels]  # Grafana makes no column of a label that no series has
    by = ", ".join(labels)
    queries = [_query(f"max by ({by}) ({c.expr})").instant().format(PromQueryFormat.TABLE) for c in columns]
    panel = _start(table_panel.Panel(), title, description, queries, height=9)
    # Under any other unit, `none` too, driver 595.80 becomes 596 and node 007 becomes 7, in links as well.
    panel.override_by_field_type("string", _properties({"unit": "string", "noValue": ""}))
    fields = [f"Value #{letter}" for letter in ascii_uppercase[: len(columns)]] if len(columns) > 1 else ["Value"]
    organize = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*labels, *fields])},
        "renameByName": {field: column.title for field, column in zip(fields, columns, strict=True)},
    }
    panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=organize))
    for column in columns:
        settings = {"unit": column.unit}
        if column.colors or column.mappings:
            settings["thresholds"] = (column.colors or levels.PLAIN).build()
            settings["mappings"] = [*(column.mappings or ()), levels.MISSING]
            settings["custom.cellOptions"] = {"type": "color-text"}
        panel.override_by_name(column.title, _properties(settings))
    for label, link in (links or {}).items():
        panel.override_by_name(label, _properties({"links": [link]}))
    return panel.sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(descending)])


def link_to(name, *labels, keep=()):
    """From a table's row to a dashboard. The row sets the cluster and `labels`; the variables in `keep` stay."""
    variables = "".join(f"&var-{label}=${{__data.fields.{label}:percentencode}}" for label in ("cluster", *labels))
    variables += "".join(f"&${{{variable}:queryparam}}" for variable in keep)
    return {
        "title": f"Open the {name} dashboard",
        "url": f"/d/rigvitals-{name}?${{datasource:queryparam}}&${{__url_time_range}}{variables}",
    }


def _properties(settings):
    return [model.DynamicConfigValue(name, value) for name, value in settings.items()]


def _query(expr):
    return prometheus.Dataquery().datasource(SOURCE).expr(expr)


def _lines(lines):
    return [_query(expr).range().legend_format("{{cluster}} " + legend) for legend, expr in lines.items()]


def _start(panel, title, description, queries, height):
    targets = [query.ref_id(letter) for letter, query in zip(ascii_uppercase, queries, strict=False)]
    return panel.title(title).description(description).datasource(SOURCE).targets(targets).height(height)
