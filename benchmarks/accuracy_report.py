"""Tables and plots from the accuracy benchmark's stored results."""

from pathlib import Path

import pandas as pd
from matplotlib import pyplot as plt
from scipy import stats

from benchmarks.common import load_results, markdown
from benchmarks.contenders import ABLATIONS, MAIN

PEERS = ["stock", "StringEncoder", "e5"]
TIMED = [*PEERS, "CASE", "paper recipe"]  # The others find CASE's vectors in the cache.
CONTROLS = ["without_probe", "probe", "probe_without_lm"]


def write(out: Path) -> None:
    results = load_results(out / "accuracy")
    semantic = results.query("group == 'semantic'")
    standard = semantic.query("rows == 512")
    sections = [_ablations(standard), _curve(semantic, out)]
    if {*PEERS, "CASE"} <= set(standard["contender"]):
        sections.insert(0, _main(standard))
        _plot_time(standard, out)
    if len(numeric := results.query("group == 'numeric'")):
        sections.append(markdown(_scores(numeric), digits=4))
    report = "\n".join(sections)
    (out / "accuracy.md").write_text(report, encoding="utf-8")
    print(report)


def _scores(results: pd.DataFrame) -> pd.DataFrame:
    return results.pivot_table("score", "table", "contender")


def _main(results: pd.DataFrame) -> str:
    results = results[results["contender"].isin(list(MAIN))]
    scores = _scores(results).reindex(columns=list(MAIN))
    ours = results.query("contender == 'CASE'")
    scores = scores.join(ours.groupby("table")[CONTROLS].mean())
    scores["best peer"] = scores[PEERS].max(axis=1)
    first = results.query("seed == 0")
    summary = {
        "mean": scores.mean(),
        "mean, first split": _scores(first).mean(),
        "mean rank, first split": _scores(first).rank(axis=1, ascending=False).mean(),
        "mean seconds, first split": first.groupby("contender")["seconds"].mean().reindex(TIMED),
    }
    lines = [markdown(pd.concat([scores, pd.DataFrame(summary).T]))]
    for rival in [*PEERS, "best peer"]:
        gain = (scores["CASE"] - scores[rival]).dropna()
        low, high = stats.t.interval(0.95, len(gain) - 1, gain.mean(), stats.sem(gain))
        lines.append(
            f"- CASE against {rival}: {gain.mean():+.3f} (95% paired interval {low:+.3f} to "
            f"{high:+.3f}), {(gain > 0).sum()} wins in {len(gain)}, worst {gain.min():+.3f}"
        )
    return "\n".join(lines) + "\n"


def _ablations(results: pd.DataFrame) -> str:
    tables = results.loc[results["contender"].isin(list(ABLATIONS)), "table"]
    results = results[results["table"].isin(tables) & (results["seed"] == 0)]
    if results.empty:
        return ""
    scores = _scores(results).T
    means = results.groupby("contender")[["score", *CONTROLS]].mean()
    return markdown(scores.join(means).reindex([*MAIN, *ABLATIONS]).dropna(how="all"))


def _curve(results: pd.DataFrame, out: Path) -> str:
    tables = results.loc[results["rows"] != 512, "table"]
    results = results[results["table"].isin(tables) & (results["seed"] == 0)]
    if results.empty:
        return ""
    curve = results.pivot_table("score", "rows", "contender")[[*PEERS, "CASE"]]
    ax = curve.plot(
        marker="o", logx=True, xlabel="training rows", ylabel="mean test score", figsize=(5, 3.5)
    )
    ax.set_xticks(curve.index, [f"{rows:,}" for rows in curve.index])
    ax.minorticks_off()
    plt.savefig(out / "learning-curve.png", dpi=110, bbox_inches="tight")
    return markdown(curve)


def _plot_time(results: pd.DataFrame, out: Path) -> None:
    first = results[results["contender"].isin(TIMED) & (results["seed"] == 0)]
    means = first.groupby("contender")[["seconds", "score"]].mean()
    ax = means.plot.scatter("seconds", "score", figsize=(5, 3.5))
    for name, point in means.iterrows():
        ax.annotate(name, tuple(point), xytext=(5, 4), textcoords="offset points")
    ax.set(
        xlabel="seconds to fit and predict",
        ylabel="mean test score",
        xlim=(0, 1.3 * means["seconds"].max()),
    )
    ax.margins(y=0.12)
    plt.savefig(out / "score-against-time.png", dpi=110, bbox_inches="tight")
