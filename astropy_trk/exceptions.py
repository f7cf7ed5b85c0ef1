"""The warning that fits raise."""

from astropy.utils.exceptions import AstropyUserWarning

__all__ = ["FitWarning"]


class FitWarning(AstropyUserWarning):
    """A reason to doubt a fit. It is raised once for each cause, and kept in ``result.warnings``.

    The notice that ``filter_non_finite`` has left rows out is the only one that is not kept.

    Attributes
    ----------
    cause : str
        A short name for the reason, such as ``"convergence"`` or ``"bound"``.
    """

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause
