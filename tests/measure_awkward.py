"""Print the figures that the how-to pages quote. Name a section, or none for all of them."""

import sys
import warnings

import numpy as np
from scipy import special
from slow_awkward import censor, distance_to_slow_optimum, fit, simulate


def lopsided():
    print("Distance from the fit by numerical convolution, in sigma: rms and worst of 24 fits")
    for slop in ((0, 0), (0.04, 0.08), (0.07, 0.15), (0.12, 0.3)):
        distances = []
        for seed in range(24):
            data = simulate("line", 100, seed, slop, 3, 3 if seed % 2 else 1 / 3)
            result = fit("line", data, slop="auto" if slop[0] else "none")
            distances.append(distance_to_slow_optimum(result, "line", data))
        print(f"  slop {slop}: {np.sqrt(np.mean(np.square(distances))):.4f}, {max(distances):.4f}")
    print("Share of 40 symmetric data sets in which asymmetric slop reaches its bound")
    for statistic, slop in (("trk", (0.12, 0.3)), ("d05", (0, 0.3))):
        for size in (100, 400):
            ratios = []
            for seed in range(40):
                result = fit(
                    "line", simulate("line", size, seed, slop), statistic, slop="asymmetric"
                )
                widths = [row["value"] for row in result.parameters if "slop_" in row["name"]]
                pairs = np.sort(np.reshape(widths, (-1, 2)))
                ratios.append((pairs[:, 1] > 38 * pairs[:, 0]).any())
            print(f"  {statistic}, {size} points: {np.mean(ratios):.2f}")


def copula():
    print("Ratio 3, joined by a Gaussian copula: bias and scatter in sigma, of slope and height")
    grid = np.linspace(-2, 2, 8001)
    below = np.cumsum(np.exp(-0.5 * (grid / np.where(grid < 0, 0.1, 0.3)) ** 2))
    for corr in (-0.5, 0.5):
        pulls = []
        for seed in range(200):
            random = np.random.default_rng(seed)
            x = random.uniform(1.5, 5.5, 100)
            normal = random.multivariate_normal([0, 0], [[1, corr], [corr, 1]], 100).T
            dx, dy = np.interp(special.ndtr(normal), below / below[-1], grid)
            data = {
                "x": x - dx / 2,
                "y": 2 * x + 1 - dy,
                "x_err": (0.05, 0.15),
                "y_err": (0.1, 0.3),
            }
            result = fit("line", data | {"xy_corr": corr}, "chi2")
            middle = result.predict([3.5])[0]
            pulls.append(
                [(result["slope"] - 2) / result.std("slope"), (middle["y"] - 8) / middle["y_std"]]
            )
        print(f"  {corr}: {np.mean(pulls, axis=0).round(2)}, {np.std(pulls, axis=0).round(2)}")


def limits():
    print("Mean slope over the uncensored one: limits, as detections, dropped, population")
    ratios = []
    for seed in range(200):
        data = simulate(size=200, seed=seed, slop=(0.25, 0.5))
        censored = censor(data, seed=seed)
        kept = {name: column[~censored["y_upper_limit"]] for name, column in data.items()}
        whole, *slopes = (
            fit("line", d)["slope"] for d in (data, censored, data | {"y": censored["y"]}, kept)
        )
        exact = [fit("line", d, "population", n_gaussians=1)["slope"] for d in (censored, data)]
        ratios.append([*np.divide(slopes, whole), exact[0] / exact[1]])
    print(" ", np.mean(ratios, axis=0).round(3))


def outliers():
    print("Slope over the clean one, mean and scatter: Gaussian tails, 4, fitted")
    ratios = []
    for seed in range(200):
        data = simulate(size=200, seed=seed)
        clean = fit("line", data)["slope"]
        data["y"][:10] += np.random.default_rng(seed).normal(0, 8, 10)
        ratios.append(
            [fit("line", data, tails=tails)["slope"] / clean for tails in (None, 4, "fit")]
        )
    print(" ", np.mean(ratios, axis=0).round(3), np.std(ratios, axis=0).round(3))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*lopsided")
    sections = {f.__name__: f for f in (lopsided, copula, limits, outliers)}
    for section in sys.argv[1:] or sections:
        sections[section]()
