"""Figures are checked through what they draw: coordinates, labels and colours."""

import astropy.units as u
import numpy as np
from astropy.modeling.models import (
    Linear1D,
)
from catalogues import ten_galaxies

from astropy_trk import TRKFitter

TEN = ten_galaxies()
IN_Y = {key: TEN[key] for key in ("x", "y", "y_err")}
WITH_UNITS = TEN | {"x": TEN["x"] * u.s, "y": TEN["y"] * u.m}


def fit(data, model=None, fitter=None):
    fitter = fitter or TRKFitter()
    fitter(Linear1D() if model is None else model, **data)
    return fitter.result


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def one(ax, gid):
    (artist,) = drawn(ax, gid)
    return artist


def curve(ax, label="fit"):
    (found,) = [artist for artist in ax.lines if artist.get_label() == label]
    return found.get_xydata().T


def outline(ax, gid):
    return one(ax, gid).get_paths()[0].vertices.T


def segments(ax, gid):
    return np.array(one(ax, gid).get_segments())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def arrow_direction(ax, gid):
    vertices = one(ax, gid).get_marker().vertices
    return tuple(np.sign(vertices[np.hypot(*vertices.T).argmax()]))
