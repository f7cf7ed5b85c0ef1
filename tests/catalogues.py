"""Published catalogues, found through ASTROPY_TRK_DATA. Lines come as call arguments."""

import os
from pathlib import Path

import numpy as np
import pytest

from astropy_trk.datasets import tully_fisher


def path(name):
    folder = os.environ.get("ASTROPY_TRK_DATA")
    if not folder:
        pytest.skip("ASTROPY_TRK_DATA does not name the folder of published catalogues")
    return Path(folder) / name


def ten_galaxies():
    table = tully_fisher()
    names = {"x": "log_v", "y": "log_m", "x_err": "log_v_err", "y_err": "log_m_err"}
    return {key: np.array(table[name]) for key, name in names.items()}


def all_galaxies():
    y, y_err, x, x_err = np.loadtxt(path("TullyFisherData.txt"), usecols=(4, 5, 6, 7)).T
    return {"x": x, "y": y, "x_err": x_err, "y_err": y_err}


def extinction(name, weighted=True):
    x, x_err, y, y_err, weights = np.loadtxt(path(f"extinction/{name}_data.csv"), delimiter=",").T
    data = {"x": x, "y": y, "x_err": x_err, "y_err": y_err}
    return {**data, "point_weights": weights} if weighted else data


def pearson_york():
    """Return Pearson's ten points, with York's weights as error bars."""
    return {
        "x": [0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4],
        "y": [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5],
        "x_err": np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5,
        "y_err": np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5,
    }


def real_plane(name):
    """Return the (3, N) points, the covariances and the weights of one of hyperfit's tables."""
    table = np.loadtxt(path(f"hyperfit/{name}.txt"))
    correlation, errors = np.tile(np.eye(3), (len(table), 1, 1)), table[:, 3:6]
    i, j, value = (0, 1, table[:, 6]) if name == "MJB" else (0, 2, -0.95)
    correlation[:, i, j] = correlation[:, j, i] = value
    weights = None if name == "MJB" else table[:, 6]
    return table[:, :3].T, errors[:, :, None] * errors[:, None] * correlation, weights
