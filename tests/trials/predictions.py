"""How often predictions and limits hold the truth: ``python tests/trials/predictions.py``.

Each seed fits a fresh sample with the default settings, and predicts new objects from the same
population. The wings are the fifth of those whose measurement lies farthest out.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from astropy.modeling import Model, models

from astropy_trk import BayesianSampler, Chi2GridFitter, FitWarning, TRKFitter
from astropy_trk.fitting.intervals import slop_limit

NEW = 200
POPULATIONS = {
    "gaussian": lambda random, n: random.normal(0, 1, n),
    "uniform": lambda random, n: random.uniform(-1.7, 1.7, n),
    "clumps": lambda random, n: random.normal(random.choice([-1.0, 1.0], n), 0.3),
}
PARABOLA = models.Polynomial1D(2, c0=1, c1=2, c2=0.4)
GRID = {"slope": (0, 4, 25), "intercept": (-1, 3, 25), "slop_y": (0, 2, 25)}


def sampler(seed):
    return BayesianSampler(seed=seed, progress=False)


@dataclass
class Case:
    points: int = 100
    population: str = "gaussian"
    slop: tuple[float, float] = (0.0, 0.5)
    errors: tuple[float, float] = (0.2, 0.2)
    truth: Model = field(default_factory=lambda: models.Linear1D(2, 1))
    fitter: Callable = lambda seed: TRKFitter()
    # "log", "groups", "selection", "tails" or "plane".
    kind: str = ""

    def draw(self, random, size):
        """Return the true and measured (axes, size) values, their errors and their groups."""
        inputs = [POPULATIONS[self.population](random, 4 * size)]
        group = np.arange(4 * size) % 2 * (self.kind == "groups")
        if self.kind == "plane":
            inputs.append(random.normal(0.5 * inputs[0], 1))
        inputs[0] = inputs[0] + group
        true = np.array([*inputs, self.truth(*inputs) + 2 * group])
        slop, errors = (
            np.repeat(pair, [len(inputs), 1])[:, None] for pair in (self.slop, self.errors)
        )
        stretch = np.sqrt(4 / random.chisquare(4, 4 * size)) if self.kind == "tails" else 1
        true += stretch * slop * random.normal(size=true.shape)
        errors = errors * random.uniform(0.5, 1.5, true.shape)
        seen = true + stretch * errors * random.normal(size=true.shape)
        kept = np.flatnonzero(seen[-1] > (0 if self.kind == "selection" else -np.inf))[:size]
        if self.kind == "log":
            true, seen, errors = 10**true, 10**seen, errors * np.log(10) * 10**seen
        return true[:, kept], seen[:, kept], errors[:, kept], group[kept]

    def fit(self, seed, random):
        _, seen, errors, group = self.draw(random, self.points)
        names = "xyz" if self.kind == "plane" else "xy"
        keywords = {f"{name}_err": own for name, own in zip(names, errors) if own.any()} | {
            "log": {"log": "xy"},
            "groups": {"groups": group, "separate": ["intercept"]},
            "selection": {"selection": {"y": (0, None)}},
        }.get(self.kind, {})
        model = models.PowerLaw1D(fixed={"x_0": True}) if self.kind == "log" else self.truth
        fitter = TRKFitter(tails=4) if self.kind == "tails" else self.fitter(seed)
        fitter(model, *seen, **keywords)
        return fitter.result

    def score(self, seed):
        """Return the shares held in y, in its wings, in x and in its wings."""
        random = np.random.default_rng(seed)
        result, shares = self.fit(seed, random), []
        true, seen, errors, group = self.draw(random, NEW * (1 + (self.kind == "groups")))
        true, seen, errors = (a[:, group == group.max()] for a in (true, seen, errors))
        own = {"group": 1} if self.kind == "groups" else {}
        x_err = tuple(errors[:-1]) if self.kind == "plane" else errors[0]
        tables = [(result.predict(*seen[:-1], x_err=x_err, **own), true[-1], seen[0])]
        if self.kind != "plane":
            tables.append((result.predict_x(seen[1], errors[1], **own), true[0], seen[1]))
        for table, wanted, given in tables:
            held = (table["predictive_lower"] < wanted) & (wanted < table["predictive_upper"])
            held = np.ma.filled(held, False)[np.argsort(given)]
            shares += [held.mean(), np.roll(held, NEW // 10)[: NEW // 5].mean()]
        return shares


CASES = {
    "line": Case(),
    "15 points": Case(15),
    "500 points": Case(500),
    "uniform": Case(population="uniform"),
    "clumps": Case(population="clumps"),
    "slop on x": Case(slop=(0.3, 0.0)),
    "slop on both": Case(slop=(0.25, 0.4)),
    "large x_err": Case(errors=(0.7, 0.2)),
    "large x_err, uniform": Case(errors=(0.7, 0.2), population="uniform"),
    "large x_err, clumps": Case(errors=(0.5, 0.2), population="clumps"),
    "exact x": Case(errors=(0.0, 0.2)),
    "parabola": Case(truth=PARABOLA),
    "parabola, both": Case(truth=PARABOLA, slop=(0.2, 0.3), population="uniform"),
    "log": Case(kind="log", slop=(0.0, 0.3), errors=(0.1, 0.1)),
    "groups": Case(kind="groups"),
    "selection": Case(kind="selection"),
    "tails": Case(kind="tails"),
    "plane": Case(kind="plane", truth=models.Planar2D(2, -1, 1)),
    "grid": Case(errors=(0.0, 0.2), fitter=lambda seed: Chi2GridFitter(GRID, progress=False)),
    "sampler": Case(fitter=sampler),
    "sampler, 15 points": Case(15, fitter=sampler),
    "sampler, parabola": Case(truth=PARABOLA, errors=(0.0, 0.2), fitter=sampler),
}


def scatter_and_limits(seeds):
    """Print how often the total scatter's error bar, and a slop's upper end, hold the truth."""
    for slop in ((0.0, 0.5), (0.25, 0.0), (0.2, 0.3)):
        results = [Case(slop=slop).fit(seed, np.random.default_rng(seed)) for seed in range(seeds)]
        truth = np.hypot(2 * slop[0], slop[1])
        totals, stds = np.array([(r.total_scatter, r.total_scatter_std) for r in results]).T
        held = np.mean(np.abs(totals - truth) < stds)
        print(f"total scatter {truth:.3f}: mean {totals.mean():.3f}, held {held:.1%}")
    for slop in (0.05, 0.1, 0.15):
        case = Case(30, slop=(0.0, slop), errors=(0.0, 0.3))
        results = [case.fit(seed, np.random.default_rng(seed)) for seed in range(seeds)]
        held = np.mean([slop_limit(r.fit, "slop_y", 0.95) > slop for r in results])
        print(f"slop {slop}: below its 95% limit in {held:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*CASES, "limits", []], help="all, by default")
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FitWarning)
    print(f"{'case':<22}" + "".join(f"{name:>14}" for name in ("y", "wings", "x", "wings")))
    for name in arguments.cases or [*CASES, "limits"]:
        if name == "limits":
            scatter_and_limits(4 * arguments.seeds)
            continue
        shares = 100 * np.array([CASES[name].score(seed) for seed in range(arguments.seeds)])
        cells = zip(shares.mean(axis=0), shares.std(axis=0) / np.sqrt(len(shares)))
        print(f"{name:<22}" + "".join(f"{a:>8.1f} ± {b:.1f}" for a, b in cells), flush=True)


if __name__ == "__main__":
    main()
