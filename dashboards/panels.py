"""The parts that the dashboards are made of, through Grafana's own SDK."""

from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

Panel = stat.Panel | timeseries.Panel | bargauge.Panel
Kind = TypeVar("Kind", stat.Panel, timeseries.Panel, bargauge.Panel)

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
_LAST = common.ReduceDataOptions().calcs(["lastNotNull"])


def runs_link(title: str, query: str) -> dashboard.DashboardLink:
    url = f"${{inspector:raw}}/runs?{query}&since_ms=${{__from}}"
    return (
        dashboard.DashboardLink(title)
        .type(models.DashboardLinkType.LINK)
        .url(url)
        .target_blank(True)
    )


def _panel(
    panel: Kind, title: str, meaning: str, unit: str, link: str | None, queries: dict[str, str]
) -> Kind:
    panel.title(title).description(meaning).unit(unit).datasource(SOURCE).min(0)
    if unit == "risk":
        panel.unit("none").max(1).decimals(2)
    if link:
        panel.data_links([runs_link("The riskiest of these runs", f"sort=riskiest&{link}")])
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.range() if isinstance(panel, timeseries.Panel) else query.instant())
    return panel


def _colours(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    listed = [models.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(listed)


def figure(title: str, meaning: str, unit: str, query: str, bad: float | None = None) -> stat.Panel:
    """One number for the dashboard's time range, which is red from `bad` upwards."""
    colours = _colours((None, "text"), *([] if bad is None else [(bad, "red")]))
    panel = _panel(stat.Panel(), title, meaning, unit, None, {title: query})
    panel.decimals({"short": 0, "risk": 2}.get(unit, 1)).no_value("none")
    panel.graph_mode(options.BigValueGraphMode.NONE).reduce_options(_LAST).thresholds(colours)
    return panel.span(6).height(4)


def chart(
    title: str, meaning: str, unit: str, queries: dict[str, str], link: str | None = None
) -> timeseries.Panel:
    """`queries` are by legend. `link` filters the runs that a click on a series leads to."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = _panel(timeseries.Panel(), title, meaning, unit, link, queries)
    return panel.legend(legend).fill_opacity(8).span(12).height(8)


def ranking(
    title: str, meaning: str, unit: str, queries: dict[str, str], link: str | None = None
) -> bargauge.Panel:
    risky = _colours((None, "green"), (0.3, "yellow"), (0.6, "red"))
    panel = _panel(bargauge.Panel(), title, meaning, unit, link, queries)
    (legend,) = queries
    panel.display_name(f"${{__field.labels.{legend.strip('{}')}}}")  # else a lone bar has no name
    panel.thresholds(risky if unit == "risk" else _colours((None, "blue")))
    return (
        panel.orientation(options.VizOrientation.HORIZONTAL)
        .reduce_options(_LAST)
        .span(12)
        .height(8)
    )


def chooser(label: str, metric: str, *, several: bool) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).label(label.title()).datasource(SOURCE)
    variable.query(f"label_values({metric}, {label})").sort(models.VariableSort.ALPHABETICAL_ASC)
    variable.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    if several:
        everything = models.VariableOption(selected=True, text="All", value="$__all")
        variable.multi(True).include_all(True).all_value(".+").current(everything)
    return variable


def board(
    uid: str,
    title: str,
    meaning: str,
    variable: dashboard.QueryVariable,
    link: dashboard.DashboardLink,
    panels: list[Panel],
) -> models.Dashboard:
    address = "http://127.0.0.1:4318"
    inspector = dashboard.TextBoxVariable("inspector").label("Inspector").default_value(address)
    inspector.description("The address of riskwake's pages, for the links to runs.")
    inspector.current(models.VariableOption(text=address, value=address))
    others = dashboard.DashboardLink("riskwake").type(models.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(f"riskwake: {title}")
        .uid(f"riskwake-{uid}")
        .description(meaning)
        .tags(["riskwake"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(variable)
        .with_variable(inspector)
        .link(others.tags(["riskwake"]).keep_time(True))
        .link(link)
    )
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built.build()
