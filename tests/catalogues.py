"""Published catalogues, found through ASTROPY_TRK_DATA. Lines come as call arguments."""

import os
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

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


def planck_clusters():
    """Return the logarithms of the clusters' SZ masses against their dynamical ones."""
    table = Table.read(path("planck_clusters.txt"), format="ascii.tab", fill_values=("-", "0"))
    table = table[np.isin(np.ma.filled(table["Flag"], 0), (1, 2)) & (table["Beyond_PSZ2"] == 0)]
    data = {}
    for axis, name in (("x", "Mdyn1p5"), ("y", "MSZ")):
        mass, error = (np.ma.filled(table[key], np.nan) for key in (name, f"err_{name}"))
        data |= {axis: np.log(mass / 0.6), f"{axis}_err": error / mass}
    known = np.isfinite(list(data.values())).all(axis=0)
    return {key: np.array(column[known]) for key, column in data.items()}


def jla_supernovae():
    """Return peak magnitudes against redshift, a massive host, stretch and colour."""
    table = np.genfromtxt(path("jla_lcparams.txt"), names=True, dtype=None, encoding="ascii")
    cov = np.zeros((len(table), 5, 5))
    entries = {"dx1": (2, 2), "dcolor": (3, 3), "dmb": (4, 4)}
    entries |= {"cov_s_c": (2, 3), "cov_m_s": (2, 4), "cov_m_c": (3, 4)}
    for name, (i, j) in entries.items():
        cov[:, i, j] = cov[:, j, i] = table[name] ** 2 if i == j else table[name]
    inputs = table["zcmb"], 1.0 * (table["3rdvar"] > 10), table["x1"], table["color"]
    # A luminosity distance has a factor of 1 + z in the Sun's frame. This puts it in the CMB's.
    magnitudes = table["mb"] - 5 * np.log10((1 + table["zhel"]) / (1 + table["zcmb"]))
    return {"x": inputs, "y": magnitudes, "cov": cov}


def nist(name, n_parameters):
    """Return one of NIST's problems: its data, two starts, and certified values and errors."""
    file = path(f"nist/{name}.dat")
    *starts, values, stds = np.loadtxt(
        file, skiprows=40, max_rows=n_parameters, usecols=range(2, 6)
    ).T
    y, x = np.loadtxt(file, skiprows=60).T
    return {"x": x, "y": y}, starts, values, stds


def cepheids():
    """Return Wesenheit magnitudes against log period and metallicity, grouped by host."""
    lines = path("sh0es_cepheids.tex").read_text().split(r"\startdata")[1].splitlines()
    rows = [[cell.strip(" \\") for cell in line.split("&")] for line in lines if "&" in line]
    period, colour, _, magnitude, error, metallicity = np.array([r[4:10] for r in rows], float).T
    hosts = [f"{r[0]} {r[10]}" if r[0] == "LMC" else r[0] for r in rows]
    return {
        "x": np.log10(period) - 1,
        "y": metallicity,
        "z": magnitude - 0.386 * colour,
        "z_err": error,
        "groups": np.array(hosts),
    }


def hd164922():
    """Return the radial velocities, averaged by night and instrument."""
    table = Table.read(path("hd164922.txt"), format="ascii")["time", "mnvel", "errvel", "tel"]
    table["night"], table["count"] = table["time"].astype(int), 1
    table = table.group_by(["tel", "night"]).groups.aggregate(np.sum)
    time, velocity, error = (
        np.array(table[n] / table["count"]) for n in ("time", "mnvel", "errvel")
    )
    errors = error / np.sqrt(np.array(table["count"]))
    return {"x": time, "y": velocity, "y_err": errors, "groups": np.array(table["tel"])}


def pantheon():
    """Return the binned supernovae, with the covariance of their systematic errors."""
    z, magnitude, error = np.loadtxt(path("pantheon/lcparam_DS17f.txt"), usecols=(1, 4, 5)).T
    matrix = np.loadtxt(path("pantheon/sys_DS17f.txt"))[1:].reshape(len(z), len(z))
    return {"x": z, "y": magnitude, "y_err": error, "y_cov": matrix}


def working_women():
    """Return Mroz's women who worked: their hours, and the seven columns that predict those."""
    header, *lines = path("Mroz87.txt").read_text().splitlines()
    # Each row starts with a name that the header lacks.
    table = Table.read(['"row" ' + header, *lines], format="ascii.basic")
    table = table[table["hours"] > 0]
    table["exper2"] = table["exper"] ** 2
    names = "nwifeinc", "educ", "exper", "exper2", "age", "kids5", "kids618"
    return {"x": tuple(np.array(table[n], float) for n in names), "y": np.array(table["hours"])}
