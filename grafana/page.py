"""What every dashboard has: a data source, a cluster, variables, links to the others, and rows of panels."""

import itertools

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from grafana.panels import SOURCE

CLUSTER = 'cluster=~"$cluster"'  # All is `.*`, which also matches series that have no such label
_GRID_COLUMNS = 24


def variable(label, metric, *matchers, everything=False):
    """A choice of one or more values of a label. Only with `everything` is All on offer, and chosen at first."""
    # Some releases of Grafana put a quote into a query unescaped, so a name that has one is not offered.
    selector = ", ".join([*matchers, f'{label}!~".*[\\"\\n].*"'])
    choice = build.QueryVariable(label).datasource(SOURCE).query(f"label_values({metric}{{{selector}}}, {label})")
    choice.multi(True).refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.NATURAL_ASC)
    return choice.include_all(True).all_value(".*") if everything else choice


def derived(name, label, selector):
    """A hidden variable that stands for every value of the label that the selector finds."""
    found = build.QueryVariable(name).datasource(SOURCE).query(f"label_values({selector}, {label})")
    found.multi(True).include_all(True).current(model.VariableOption(text="All", value="$__all"))
    return found.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).hide(model.VariableHide.HIDE_VARIABLE)


def one_of(name, values):
    """A choice of one of these values, at first the first."""
    choice = build.CustomVariable(name).values(",".join(values))
    return choice.current(model.VariableOption(text=values[0], value=values[0]))


def number(name, label):
    """A box to type a number into, at first 0. A query must have it in brackets."""
    box = build.TextBoxVariable(name).label(label).default_value("0")
    return box.current(model.VariableOption(text="0", value="0"))


def page(name, title, description, variables, sections):
    """`sections` gives each heading its lines of panels. The panels of a line share its width evenly."""
    others = build.DashboardLink("rigvitals").type(model.DashboardLinkType.DASHBOARDS).tags(["rigvitals"])
    dashboard = build.Dashboard(f"rigvitals / {title}").uid(f"rigvitals-{name}").description(description)
    dashboard.tags(["rigvitals"]).link(others.keep_time(True).include_vars(True))
    dashboard.time("now-3h", "now").refresh("1m").tooltip(model.DashboardCursorSync.CROSSHAIR)
    source = build.DatasourceVariable("datasource").label("Data source").type("prometheus")
    source.current(model.VariableOption(text="default", value="default"))  # or Grafana takes the first by name
    dashboard.variables([source, variable("cluster", "node:rigvitals_down:bool", everything=True), *variables])
    ids = itertools.count(1)
    for heading, lines in sections.items():
        dashboard.with_row(build.Row(heading).id(next(ids)))
        for line in lines:
            if _GRID_COLUMNS % len(line):
                raise ValueError(f"{title}, {heading}: {len(line)} panels cannot share {_GRID_COLUMNS} columns")
            for panel in line:
                dashboard.with_panel(panel.id(next(ids)).span(_GRID_COLUMNS // len(line)))
    return dashboard
