"""Published catalogues, found through ASTROPY_TRK_DATA. Each is a mapping of call arguments."""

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
