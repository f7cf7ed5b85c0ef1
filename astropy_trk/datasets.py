"""Small published data sets for examples."""

from astropy.table import QTable

__all__ = ["tully_fisher"]


def tully_fisher() -> QTable:
    """Return ten galaxies on the baryonic Tully-Fisher relation.

    The rows are from Lelli, McGaugh & Schombert 2016, ApJ 816, L14.

    Returns
    -------
    `~astropy.table.QTable`
        ``log_v`` is log10 of the rotation speed in km/s, and ``log_m`` is log10 of the baryonic
        mass in solar masses. ``log_v_err`` and ``log_m_err`` are their one-sigma errors.

    Examples
    --------
    >>> from astropy_trk.datasets import tully_fisher
    >>> tully_fisher().colnames
    ['log_v', 'log_v_err', 'log_m', 'log_m_err']
    """
    return QTable(
        {
            "log_v": [1.76, 2.03, 2.19, 2.45, 2.27, 2.12, 2.38, 2.10, 2.33, 2.19],
            "log_v_err": [0.02, 0.02, 0.02, 0.02, 0.02, 0.01, 0.01, 0.02, 0.01, 0.02],
            "log_m": [8.68, 9.45, 10.62, 11.03, 10.65, 9.94, 11.13, 10.09, 11.06, 10.38],
            "log_m_err": [0.06, 0.09, 0.11, 0.13, 0.28, 0.15, 0.12, 0.14, 0.10, 0.27],
        },
        meta={"SOURCE": "Lelli, McGaugh & Schombert 2016, ApJ 816, L14"},
    )
