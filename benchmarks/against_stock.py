"""The README's line against stock AutoGluon, on small tables of many kinds. A stopped run resumes.

It ends with an error if the line is more than .01 under stock on any table, or under its own score
on the same data written plainly, in the mean over the seeds. Repeat a near miss with ``--kinds NAME
--seeds 0 1 2 3``. After a change to the package, delete the folder ``against stock/CASE...``:
stock's results stay.
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor
from joblib import Parallel, delayed

from autogluon_case import CASEFeatureGenerator
from autogluon_case.engine.running import memory
from autogluon_case.plugin.seam.access import folds_of
from benchmarks.common import markdown, model_scores, parser, read_manifest, score, stored
from benchmarks.kinds import LABEL, MADE_UP, Problem, public
from benchmarks.odd_cells import ODD_CELLS, PLAINLY

MOST_LOSS = 0.01
CONTENDERS: dict[str, Callable[[], Any]] = {
    "stock": lambda: "auto",
    "CASE at depth 0": partial(CASEFeatureGenerator, depth=0),
    "CASE": CASEFeatureGenerator,
}


def free_ensemble_score(predictor: Any, test: pd.DataFrame) -> float | None:
    """Return the score of the weights that AutoGluon chose, before they were held to the probe."""
    if "WeightedEnsemble_L2" not in predictor.model_names():
        return None
    ensemble = folds_of(predictor._trainer.load_model("WeightedEnsemble_L2"))[0]
    if not (weights := getattr(ensemble, "free_weights", None)):
        return None
    predict = predictor.predict_proba if predictor.can_predict_proba else predictor.predict
    found = sum(weight * predict(test, name) for name, weight in weights.items())
    return score(test[predictor.label], found)


def measure(
    contender: str, make: Callable[[int], Problem], limit: int, seed: int
) -> dict[str, Any]:
    problem = make(seed)
    memory.vectors.clear()
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        predictor = TabularPredictor(LABEL, path=f"{folder}/fit", verbosity=0, **problem.init).fit(
            problem.train,
            feature_generator=CONTENDERS[contender](),
            time_limit=limit or None,
            **problem.options,
        )
        seconds = time.perf_counter() - start
        try:
            scores = model_scores(predictor, problem.test)
        except ValueError:  # Stock AutoGluon refuses a unit in a column of numbers.
            if contender != "stock":
                raise
            return {"score": float("nan"), "seconds": seconds}
        best = predictor.model_best
        return {
            "score": scores[best],
            "before_refit": scores[predictor.model_refit_map(inverse=True).get(best, best)],
            "free": free_ensemble_score(predictor, problem.test),
            "seconds": seconds,
            "models": scores,
        }


def report(results: pd.DataFrame) -> tuple[str, list[str]]:
    """Return the table of scores with its totals, and the kinds on which the line is too low."""
    scores = results.pivot_table("score", "kind", ["limit", "contender"], sort=False)
    twins = scores.filter(like=PLAINLY, axis=0)
    scores, lines, misses = scores.drop(twins.index), [], []
    twins = twins.rename(lambda kind: kind.removesuffix(PLAINLY))
    for (limit, name), own in results.query("contender != 'stock'").groupby(["limit", "contender"]):
        gain = scores[limit, name] - scores[limit, "stock"]
        misses += [f"{kind} ({name}, {limit})" for kind in gain.index[gain < -MOST_LOSS]]
        loss = (twins[limit, name] - scores[limit, name]).dropna()
        misses += [f"{kind} ({name}, {limit}){PLAINLY}" for kind in loss.index[loss > MOST_LOSS]]
        scores[limit, name + PLAINLY] = twins[limit, name]
        own = own[own["kind"].isin(scores.index)]
        refit = (own["score"] - own["before_refit"]).groupby(own["kind"]).mean().mean()
        held = (own["before_refit"] - own["free"]).groupby(own["kind"]).mean()
        lines.append(
            f"- {name}, {limit}: {gain.mean():+.3f} in the mean, of which the refit gives "
            f"{refit:+.3f} and holding the ensemble {held.mean():+.3f}. "
            f"The worst is {gain.min():+.3f} ({gain.idxmin()}). The fits took "
            f"{own.groupby('kind')['seconds'].mean().sum() / 60:.1f} minutes."
        )
    scores = scores.dropna(axis=1, how="all")
    scores.columns = pd.Index([f"{name}, {limit}" for limit, name in scores.columns])
    scores.loc["mean"] = scores.mean()
    return "\n".join([markdown(scores), *lines]), misses


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=["CASE"])
    options.add_argument("--kinds", nargs="*", help="by default, all of them")
    options.add_argument("--limits", nargs="*", type=int, default=[0, 60], help="0 is no limit")
    options.add_argument("--seeds", nargs="*", type=int, default=[0])
    options.add_argument("--jobs", type=int, default=2, help="fits at once, each on one core")
    args = options.parse_args()
    warnings.simplefilter("ignore")
    kinds = MADE_UP | public(read_manifest(args.tables)) | ODD_CELLS
    chosen = [kind for kind in kinds if kind.removesuffix(PLAINLY) in (args.kinds or kinds)]
    contenders = dict.fromkeys(["stock", *args.contenders])
    cases = list(product(chosen, args.limits, args.seeds, contenders))
    cases = [case for case in cases if not (case[0].endswith(PLAINLY) and case[-1] == "stock")]
    os.environ.update(AG_CPU_COUNT="1", OMP_NUM_THREADS="1", PYTHONWARNINGS="ignore")
    found = Parallel(args.jobs, batch_size=1)(
        delayed(stored)(
            args.out / "against stock" / name / f"{kind} {limit} {seed}.json",
            partial(measure, name, kinds[kind], limit, seed),
        )
        for kind, limit, seed, name in cases
    )
    results = [
        result | {"kind": kind, "limit": f"{limit} s" if limit else "no limit", "contender": name}
        for result, (kind, limit, _, name) in zip(found, cases, strict=True)
    ]
    text, misses = report(pd.DataFrame(results))
    print(text)
    if misses:
        sys.exit(f"More than {MOST_LOSS} too low: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
