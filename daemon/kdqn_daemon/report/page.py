"""Writes a report as one HTML file that needs nothing else."""

from pathlib import Path
from typing import Any

import jinja2

from kdqn_daemon.files import text
from kdqn_daemon.report import charts
from kdqn_daemon.report.content import Comparison, Report

FIGURES = {
    "rejected_pct": ("Rejected vCPUs", "{:.2f}%"),
    "kwh": ("Energy", "{:,.0f} kWh"),
    "cost": ("Cost", "{:,.0f}"),
    "imbalance": ("Imbalance", "{:.3f}"),
    "starved_pct": ("Starved CPU", "{:.2f}%"),
}


def _gains(comparison: Comparison) -> list[dict[str, Any]]:
    gains = []
    for name, (title, form) in FIGURES.items():
        stock, ours = (getattr(outcome.metrics, name) for outcome in comparison)
        change = f"{ours / stock - 1:+.0%}" if stock else "worse" if ours else "same"
        verdict = "better" if ours < 0.995 * stock else "worse" if ours > 1.005 * stock else "same"
        figures = {"stock": form.format(stock), "ours": form.format(ours)}
        gains.append({"title": title, "change": change, "verdict": verdict, **figures})
    return gains


def write(path: Path | str, report: Report) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    comparison = report.comparison
    page = environment.get_template("page.html.j2").render(
        report=report,
        gains=comparison and _gains(comparison),
        objectives=comparison and len(comparison.ours.times) > 1 and charts.objectives(comparison),
        goal=len(report.goals) > 1 and charts.goal(report.goals),
    )
    with text.replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
