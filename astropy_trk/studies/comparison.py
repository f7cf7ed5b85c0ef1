"""Set several fits side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, QTable

from ..results.result import FitResult
from ..results.tables import make_table
from .ranking import rank_all
from .stacking import cells_of, stack_cells

__all__ = ["compare"]

# The columns that are there even if nothing is ranked, and what lies under their masks.
_RANKING = {
    "n_parameters": 0,
    **dict.fromkeys(("aic", "bic", "delta_aic", "delta_bic"), np.nan),
    "group": 0,
    "rank": 0,
    "ranked_by": "",
}


def compare(results: Mapping[Any, FitResult]) -> QTable:
    """Tabulate several fits, and rank by evidence or BIC those whose likelihoods can be compared.

    Fits are ranked against each other only if they share the statistic, the data, the error bars,
    the weights, the units and any scale that was given. For the others, the criteria are masked
    and ``note`` says why. Pass the same mapping to `~astropy_trk.plotting.plot_fit` for a figure.

    Parameters
    ----------
    results : mapping
        Labels to results, from any of the fitters.

    Returns
    -------
    `~astropy.table.QTable`
        A row a result, in order: ``label``, ``statistic``, ``model``, and the columns of its
        ``summary`` but for ``minus2lnl``. Then ``n_parameters``, ``aic``, ``bic``, ``delta_aic``,
        ``delta_bic``, ``group``, ``rank``, ``ranked_by`` and ``note``. Differences and ranks hold
        within a ``group`` alone, and rank 1 is its best. Fits that have a ``log_evidence`` get
        ``log_bayes_factor`` and ``bayes_factor``, against the best of those that they can be
        compared with. A group in which all have one is ranked by it.

    Notes
    -----
    TRK's formula cannot rank fits that each found their own scale. So a default fit of a line is
    ranked by the integral, as curves are, and ``ranked_by`` says so. The parameters in the table
    are always those of the results that were passed.

    Examples
    --------
    >>> from astropy.modeling.models import Const1D, Linear1D
    >>> from astropy_trk import MaxLikelihoodFitter, compare
    >>> from astropy_trk.datasets import tully_fisher
    >>> t = tully_fisher()
    >>> fitter, results = MaxLikelihoodFitter("population"), {}
    >>> errors = dict(x_err=t["log_v_err"], y_err=t["log_m_err"])
    >>> for label, model in [("flat", Const1D()), ("line", Linear1D())]:
    ...     fitted = fitter(model, t["log_v"], t["log_m"], **errors)
    ...     results[label] = fitter.result
    >>> compare(results)["rank"].tolist()
    [2, 1]
    """
    _check(results)
    fits = list(results.values())
    columns: dict[str, Any] = {
        "label": [str(label) for label in results],
        "statistic": [fit.statistic for fit in fits],
        "model": [fit.record.label for fit in fits],
    }
    verdicts = rank_all(fits)
    ranking = {
        name: MaskedColumn(np.full(len(fits), blank), mask=True) for name, blank in _RANKING.items()
    } | stack_cells(verdicts)
    ranking["note"] = ranking.pop("note")

    summaries = stack_cells([cells_of(fit.summary.columns) for fit in fits])
    # It lacks constants that differ between the rows, so it would only mislead.
    del summaries["minus2lnl"]
    names = {name + end for fit in fits for name in fit.record.names for end in ("", "_std")}
    for name in sorted(summaries, key=lambda name: name not in names):
        taken = name in columns or name in ranking
        columns[f"parameter_{name}" if taken else name] = summaries[name]

    return make_table(columns | ranking, ",".join(dict.fromkeys(columns["statistic"])))


def _check(results: Any) -> None:
    if not isinstance(results, Mapping):
        raise TypeError(
            "compare takes a mapping of labels to results, such as {'line': fitter.result}, "
            f"not {type(results).__name__}."
        )
    if not results:
        raise ValueError("compare needs at least one result.")
    for label, result in results.items():
        if not isinstance(result, FitResult):
            raise TypeError(
                f"results[{label!r}] must be the result of a fit, as in fitter.result, "
                f"not {type(result).__name__}."
            )
