"""Writes a report as one HTML file that needs nothing else."""

from pathlib import Path
from typing import Any

import jinja2

from kdqn_daemon.files import text
from kdqn_daemon.report import answer, charts, gains, steps, verdict
from kdqn_daemon.report.content import Report
from kdqn_daemon.report.gains import Comparison
from kdqn_daemon.simulation import figures
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.replay import Outcome

COLUMNS = {
    "rejected_vms": ("Rejected VMs", "{:,}"),
    **gains.FIGURES,
    "empty_hosts": ("Empty hosts", "{:.1f}"),
    "kwh": ("Energy*", "{:,.0f} kWh"),
    "cost": ("Cost*", "{:,.0f}"),
}


def _line(title: str, case: Case, outcome: Outcome) -> dict[str, str]:
    found, unknown = figures.to_compare(case, outcome), gains.unknown(case, outcome)
    return {"": title} | {
        heading: "unknown" if name in unknown else form.format(found[name])
        for name, (heading, form) in COLUMNS.items()
    }


def _answer(report: Report, case: Case, comparison: Comparison) -> dict[str, Any]:
    found = answer.ladder(case, comparison, report.moved, report.sleep, report.strategy)
    if not (found and report.sleep):
        zones = answer.tiles(case, comparison.stock), answer.tiles(case, comparison.ours)
        return {"zones": zones, "pictured": "Placement"}
    best = answer.best(found, report.sleep.terms.limits.rejected_percent)
    pictured = found[1] if best is found[0] else best
    return {
        "way": answer.way_in_words(found, best),
        "declined": answer.declined(found, best),
        "gain": answer.in_words(best, found[0]),
        "steps": answer.table(found),
        "terms": steps.notes(report.sleep),
        "advice": answer.advice(found, best, report.taken),
        "room": answer.room(case, found),
        "zones": (answer.tiles(case, comparison.stock), answer.tiles(case, pictured.outcome)),
        "pictured": pictured.title,
    }


def _of_comparison(report: Report, case: Case, comparison: Comparison) -> dict[str, Any]:
    runs = {
        "What really happened": comparison.really,
        "Stock Nova, replayed": comparison.stock,
        f"kdqn {report.strategy}, replayed": comparison.ours,
    }
    shown = {title: outcome for title, outcome in runs.items() if outcome}
    reasons = {why for each in shown.values() for why in gains.unknown(case, each).values()}
    really = comparison.really and figures.to_compare(case, comparison.really)
    return _answer(report, case, comparison) | {
        "basis": gains.basis(case),
        "gains": gains.gains(case, comparison, report.strategy),
        "too_short": figures.too_short(case),
        "refusals": really and really["rejected_pct"] is not None and gains.refusals(really),
        "lines": [_line(title, case, outcome) for title, outcome in shown.items()],
        "budgets": [
            _line(f"Up to {budget} moves a day" if budget else "No moves", case, outcome)
            | {"Moves made a day": f"{steps.moves_a_day(outcome):g}"}
            for budget, outcome in {0: comparison.ours, **report.moved}.items()
            if len(report.moved) > 1 and not figures.too_short(case)
        ],
        "verdict": "DEFAULT" not in report.taken and verdict.judge(case, comparison),
        "notes": [
            *(f"Some figures are unknown, since {why}." for why in sorted(reasons)),
            *figures.assumptions(case),
            *case.gaps,
        ],
        "objectives": len(comparison.ours.times) > 1 and charts.objectives(case, comparison),
    }


def write(path: Path | str, report: Report) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    case, comparison = report.case, report.comparison
    page = environment.get_template("page.html.j2").render(
        report=report,
        goal=len(report.goals) > 1 and charts.goal(report.goals),
        **(_of_comparison(report, case, comparison) if case and comparison else {}),
    )
    with text.replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
