"""Make the files in this folder from simulated data: ``PYTHONPATH=tests python <this file>``.

Every release must open them as they are, so this refuses to replace one.
"""

import json
from pathlib import Path

from astropy import units as u
from astropy.modeling.models import Linear1D
from scipy import stats
from storage_cases import ROW, Grid, Sampler, X, Y, power

from astropy_trk import TRKFitter

SHARED = {"groups": ROW % 2, "separate": "intercept", "systematics": {"zero point": {"y": 0.2}}}
PRIORS = {"slope": stats.norm(2, 3), "intercept": stats.uniform(-9, 20)}
FITS = {
    "optimum": (TRKFitter(), Linear1D(), X * u.dex(u.Msun), Y * u.ABmag, SHARED),
    "custom": (TRKFitter(), power(), X, Y, {"x_err": 0.2}),
    "sampler": (Sampler(priors=PRIORS, slop={"y": 0.6}), Linear1D(), X * u.s, Y * u.km, {}),
    "grid": (Grid(), Linear1D(), X - 5, Y - 11, {"y_err": 0.8}),
}

if __name__ == "__main__":
    for name, (fitter, model, x, y, keywords) in FITS.items():
        fitter(model, x, y, **{"y_err": 0.3} | keywords)
        result, path = fitter.result, Path(__file__).with_name(f"{name}.asdf")
        result.write(path)
        part = result.group(1) if "groups" in keywords else result
        row, first = part.predict([7.0])[0], result.record.names[0]
        expected = {
            "kind": type(result).__name__,
            "report": str(result).splitlines(),
            "values": dict(zip(result.record.names, result.record.values.tolist())),
            "units": result.parameters["unit"].tolist(),
            "interval": [float(getattr(end, "value", end)) for end in result.interval(first)],
            "prediction": [float(getattr(row[k], "value", row[k])) for k in ("y", "y_std", "slop")],
            "minus2lnl": result.minus2lnl,
        }
        path.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")
