"""Writes the dashboards' JSON: `python -m dashboards.build [FOLDER]`."""

import sys
from collections.abc import Callable
from pathlib import Path

from dashboards.panels import Panel, board, chart, chooser, figure, ranking, runs_link
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard

APPS, ONE_APP, INSTANCES = 'app=~"$app"', 'app="$app"', 'instance=~"$instance"'
OF_APP = "app=${__field.labels.app:percentencode}"
THIS_APP = "app=${app:percentencode}"
OF_AGENT = THIS_APP + "&agent=${__field.labels.agent:percentencode}"
UNFITTED = "It is a probability only for an app with a fitted profile."


def rate(metric: str, where: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(riskwake_{metric}{{{where}}}[$__rate_interval]))"


def total(metric: str, where: str, by: str = "") -> str:
    return f"sum by ({by}) (increase(riskwake_{metric}{{{where}}}[$__range]))"


def per_minute(metric: str, where: str, by: str = "") -> str:
    return f"60 * {rate(metric, where, by)}"


def largest(gauge: str, where: str) -> str:
    """Of a figure that every replica reads from the same place. Zero where there is no broker."""
    return f"max(riskwake_{gauge}{{{where}}}) or vector(0)"


def share(part: str, whole: str) -> str:
    return f"{part} / ({whole} > 0)"


def mean(histogram: str, where: str, by: str = "") -> str:
    return share(rate(f"{histogram}_sum", where, by), rate(f"{histogram}_count", where, by))


def overall(histogram: str, where: str, by: str = "") -> str:
    return share(total(f"{histogram}_sum", where, by), total(f"{histogram}_count", where, by))


def quantiles(histogram: str, where: str) -> dict[str, str]:
    buckets = rate(f"{histogram}_bucket", where, "le")
    named = {"median": 0.5, "90th percentile": 0.9, "99th percentile": 0.99}
    return {name: f"histogram_quantile({q}, {buckets})" for name, q in named.items()}


def net_repairs(summed: Callable[[str, str, str], str], by: str = "") -> str:
    passed, rejected = (summed(f"{n}_total", APPS, by) for n in ("repairs", "rejected_repairs"))
    return f"clamp_min({passed} - {rejected}, 0)"


def causes(by: str) -> Panel:
    each = f'max by (key, certainty) (riskwake_cause_failures{{{ONE_APP}, by="{by}"}})'
    return ranking(
        f"Causes by {by}",
        "The last 24 hours' failures, known or estimated, whatever the time range.",
        "short",
        {"{{key}}": f"sort_desc(sum by (key) ({each}))"},
        f"{THIS_APP}&cause={by}%3D${{__field.labels.key:percentencode}}",
    ).span(8)


def headline(where: str) -> list[Panel]:
    runs = total("runs_total", where)
    return [
        figure("Runs", "Runs that ended in this time range.", "short", runs),
        figure(
            "Failed",
            "Failures, also those known by later feedback, as a share of all runs.",
            "percentunit",
            share(total("failures_total", where), runs),
            bad=0.25,
        ),
        figure(
            "Mean risk", f"At a run's end. {UNFITTED}", "risk", overall("run_risk_ratio", where)
        ),
        figure(
            "Alarms",
            "Runs whose risk passed their profile's threshold. It takes a profile to have one.",
            "short",
            total("alarms_total", where),
        ),
    ]


def fleet() -> Dashboard:
    runs = rate("runs_total", APPS, "app")
    panels = [
        *headline(APPS),
        ranking(
            "Riskiest apps",
            f"Mean risk at a run's end, over the time range. {UNFITTED}",
            "risk",
            {"{{app}}": f"sort_desc(topk(10, {overall('run_risk_ratio', APPS, 'app')}))"},
            OF_APP,
        ),
        chart(
            "Run risk",
            f"Mean risk at a run's end. {UNFITTED}",
            "risk",
            {"{{app}}": mean("run_risk_ratio", APPS, "app")},
            OF_APP,
        ),
        chart(
            "Failure rate",
            "Failures as a share of all runs, those with no known outcome included.",
            "percentunit",
            {"{{app}}": share(rate("failures_total", APPS, "app"), runs)},
            f"outcome=failed&{OF_APP}",
        ),
        chart(
            "Alarm rate",
            "The share of runs that raised the alarm.",
            "percentunit",
            {"{{app}}": share(rate("alarms_total", APPS, "app"), runs)},
            OF_APP,
        ),
        chart(
            "Runs by outcome",
            "As known when each run ended. Unknown means that nothing checked it.",
            "opm",
            {"{{outcome}}": per_minute("runs_total", APPS, "outcome")},
        ),
        chart(
            "Drift",
            "The p-value that recent failures are like those calibrated on. At 0.01, fit again.",
            "risk",
            {"{{app}}": f"max by (app) (riskwake_drift_p_value{{{APPS}}})"},
        ),
    ]
    apps = chooser("app", "riskwake_runs_total", several=True)
    link = runs_link("Riskiest runs", "sort=riskiest")
    return board("fleet", "fleet risk", "Which apps are going wrong.", apps, link, panels)


def one_app() -> Dashboard:
    steps = "step_risk_ratio_count"
    own = share(total("step_local_risk_total", ONE_APP, "agent"), total(steps, ONE_APP, "agent"))
    panels = [
        *headline(ONE_APP),
        *map(causes, ("agent", "tool", "kind")),
        ranking(
            "Where risk begins",
            "Each agent's and tool's own risk, without what it inherits.",
            "risk",
            {"{{agent}}": f"sort_desc(topk(10, {own}))"},
            OF_AGENT,
        ),
        chart(
            "Step risk",
            "The mean risk that a step's output is wrong, by its own fault or an inherited one.",
            "risk",
            {"{{agent}}": mean("step_risk_ratio", ONE_APP, "agent")},
            OF_AGENT,
        ),
        chart(
            "Errors",
            "The share of each agent's and tool's steps that ended in an error.",
            "percentunit",
            {
                "{{agent}}": share(
                    rate("step_errors_total", ONE_APP, "agent"), rate(steps, ONE_APP, "agent")
                )
            },
            OF_AGENT,
        ),
        chart(
            "Steps",
            "How busy each agent and tool is. A sudden rise is often a loop.",
            "opm",
            {"{{agent}}": per_minute(steps, ONE_APP, "agent")},
            OF_AGENT,
        ),
        chart(
            "Run risk",
            f"At a run's end. {UNFITTED}",
            "risk",
            quantiles("run_risk_ratio", ONE_APP),
            THIS_APP,
        ),
        chart(
            "Findings",
            "How often each rule gave a reason to doubt a step, in runs that passed too.",
            "opm",
            {"{{rule}}": per_minute("findings_total", ONE_APP, "rule")},
            THIS_APP,
        ),
        chart(
            "Reviews",
            "The reviewing model's verdicts. Only the uniform ones are a fair sample of runs.",
            "opm",
            {
                "{{verdict}}, {{selection}}": per_minute(
                    "reviews_total", ONE_APP, "verdict, selection"
                ),
                "no answer": per_minute("review_errors_total", ONE_APP),
            },
        ),
        chart(
            "Coverage",
            "How often the suspect set held the step that was labelled later, beside the promise.",
            "percentunit",
            {
                "observed": f"max(riskwake_coverage_ratio{{{ONE_APP}}})",
                "promised": f"max(riskwake_coverage_promised_ratio{{{ONE_APP}}})",
            },
        ),
    ]
    app = chooser("app", "riskwake_runs_total", several=False)
    link = runs_link("Riskiest runs", f"sort=riskiest&{THIS_APP}")
    return board("app", "one app", "Which agent or tool the risk comes from.", app, link, panels)


def recovery() -> Dashboard:
    repairs, tried = net_repairs(total), total("recoveries_total", APPS)
    panels: list[Panel] = [
        figure("Rolled back", "Runs that were rolled back at least once.", "short", tried),
        figure(
            "Repaired",
            "The share of those that a check then passed, and that no feedback rejected.",
            "percentunit",
            share(repairs, tried),
        ),
        figure(
            "Tokens per repair",
            "The tokens of all re-runs, for each run that was repaired.",
            "short",
            share(total("tokens_redone_total", APPS), repairs),
        ),
        figure(
            "Need attention",
            "Times that recovery changed the world and could not put it right.",
            "short",
            total("attention_total", APPS),
            bad=0.5,
        ),
        chart(
            "Repair rate",
            "The share of rolled-back runs that then passed, and that no feedback rejected.",
            "percentunit",
            {"{{app}}": share(net_repairs(rate, "app"), rate("recoveries_total", APPS, "app"))},
            f"outcome=recovery&{OF_APP}",
        ),
        chart(
            "Results",
            "What recovery came to, as known when each run ended.",
            "opm",
            {"{{result}}": per_minute("recovery_results_total", APPS, "result")},
            "outcome=recovery",
        ),
        chart(
            "Decisions",
            "What recovery decided after each failed attempt. Blocked means a barrier.",
            "opm",
            {"{{decision}}": per_minute("rollbacks_total", APPS, "decision")},
            "outcome=recovery",
        ),
        chart(
            "Tokens redone",
            "The share of all tokens that went into re-runs.",
            "percentunit",
            {
                "{{app}}": share(
                    rate("tokens_redone_total", APPS, "app"), rate("tokens_total", APPS, "app")
                )
            },
        ),
        chart(
            "Steps redone",
            "Steps of re-runs, for each run that was rolled back.",
            "short",
            {
                "{{app}}": share(
                    rate("steps_redone_total", APPS, "app"), rate("recoveries_total", APPS, "app")
                )
            },
        ),
        chart(
            "Suspect set size",
            "The mean number of steps in a suspect set.",
            "short",
            {"{{app}}, guaranteed: {{guaranteed}}": mean("suspect_steps", APPS, "app, guaranteed")},
        ),
        chart(
            "Shadow recovery",
            "The share of recent failures that a trial in the background repaired.",
            "percentunit",
            {"{{app}}": f"max by (app) (riskwake_shadow_repaired_ratio{{{APPS}}})"},
        ),
        chart(
            "Delay in trials",
            "How much longer a failed run's caller would have waited: the recent median.",
            "s",
            {"{{app}}": f"max by (app) (riskwake_shadow_delay_seconds{{{APPS}}})"},
        ),
        chart(
            "Cost of a repair",
            "Of recent re-runs, at list prices. Absent if any of their tokens has no price.",
            "currencyUSD",
            {"{{app}}, {{mode}}": f"max by (app, mode) (riskwake_repair_cost_dollars{{{APPS}}})"},
        ),
        ranking(
            "Tools in re-runs",
            "What recovery did with calls that touch the world.",
            "short",
            {"{{action}}": f"round({total('tool_effects_total', APPS, 'action')})"},
        ),
    ]
    apps = chooser("app", "riskwake_runs_total", several=True)
    link = runs_link("Riskiest of these runs", "sort=riskiest&outcome=recovery")
    return board("recovery", "recovery", "What rollbacks repair and cost.", apps, link, panels)


def backlog(where: str) -> list[Panel]:
    waiting = (
        ("Waiting entries", "In the broker, for a worker.", "short", "backlog_entries", None),
        ("Behind by", "The wait of the oldest of them.", "s", "backlog_age_seconds", 120),
        ("Dead letters", "Entries that no worker could handle.", "short", "dead_letters", 1),
        ("Waiting alerts", "Alerts that are not yet delivered.", "short", "outbox_alerts", None),
    )
    return [
        figure(title, meaning, unit, largest(gauge, where), bad)
        for title, meaning, unit, gauge, bad in waiting
    ]


def health() -> Dashboard:
    here, job = INSTANCES, f'job="riskwake", {INSTANCES}'
    panels: list[Panel] = [
        figure("Up", "Processes that answer.", "short", f"sum(up{{{job}}}) or vector(0)"),
        figure(
            "Dropped events",
            "Events that a watching process lost to a full queue or a fault.",
            "short",
            f"{total('dropped_events_total', here)} or vector(0)",
            bad=0.5,
        ),
        figure(
            "Faults",
            "Faults of riskwake that were kept from apps. The log names them.",
            "short",
            f"{total('faults_total', here)} or vector(0)",
            bad=0.5,
        ),
        figure(
            "Nothing to score",
            "Traces that held no step. Many is normal if the app's HTTP spans come here too.",
            "short",
            total("stepless_traces_total", here),
        ),
        *backlog(here),
        chart(
            "Spans",
            "A duplicate is a harmless resend. A rejected span is lost, and an unread one's text.",
            "cps",
            {
                "{{result}}": rate("spans_total", here, "result"),
                "unread": rate("unread_spans_total", here),
            },
        ),
        chart(
            "OTLP requests",
            "Exporters send again after a 503, and after no other refusal.",
            "reqps",
            {"{{transport}} {{status}}": rate("otlp_requests_total", here, "transport, status")},
        ),
        chart(
            "Lag",
            "From a span's end until it is stored. The SDK's own batching adds up to 5 seconds.",
            "s",
            quantiles("lag_seconds", here),
        ),
        chart(
            "Time to store a request",
            "From its last byte until it is scored and durable.",
            "s",
            quantiles("ingest_seconds", here),
        ),
        chart(
            "Alerts",
            "Held alerts were part of a flood, and are reported as one.",
            "opm",
            {"{{result}}": per_minute("alerts_total", here, "result")},
        ),
        chart(
            "Store",
            "Retention deletes the oldest unlabelled runs to stay within the limit.",
            "bytes",
            {
                "used": f"max(riskwake_store_bytes{{{here}}})",
                "limit": f"max(riskwake_store_limit_bytes{{{here}}})",
            },
        ),
        chart(
            "Backlog",
            "Entries in the broker, and those that no worker could handle. Zero with no broker.",
            "short",
            {
                "waiting": largest("backlog_entries", here),
                "dead letters": largest("dead_letters", here),
            },
        ),
        chart(
            "Wait for a worker",
            "The age of the oldest entry in the broker.",
            "s",
            {"oldest": largest("backlog_age_seconds", here)},
        ),
        chart(
            "CPU",
            "A server uses one core at most.",
            "percentunit",
            {"{{instance}}": f"rate(process_cpu_seconds_total{{{job}}}[$__rate_interval])"},
        ),
        chart(
            "Memory",
            "Resident, for the whole process.",
            "bytes",
            {"{{instance}}": f"process_resident_memory_bytes{{{job}}}"},
        ),
    ]
    instances = chooser("instance", 'up{job="riskwake"}', several=True)
    link = runs_link("Riskiest runs", "sort=riskiest")
    return board("health", "health", "Whether riskwake itself keeps up.", instances, link, panels)


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for built in (fleet(), one_app(), recovery(), health()):
        text = JSONEncoder(sort_keys=True, indent=2).encode(built)
        (folder / f"{built.uid}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
