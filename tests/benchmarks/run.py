"""Print the speed table: ``python tests/benchmarks/run.py [group ...]``.

Times are CPU times on one core, of whole public calls. The rows that use published catalogues
need ASTROPY_TRK_DATA.
"""

import argparse
import os
import warnings

# Before numpy loads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


def main():
    from files import files
    from growth import after_the_fit, features
    from harness import HEADER, show
    from optimisers import awkward, curves, default_curves, drop_in, hard_curves, lines, planes
    from posteriors import curve_samplers, grids, samplers
    from publishing import evidences, reports
    from repeats import imports, studies
    from samples import groups, logarithms, selections, shared_errors

    every = (
        lines,
        curves,
        default_curves,
        hard_curves,
        drop_in,
        awkward,
        planes,
        groups,
        shared_errors,
        selections,
        logarithms,
        grids,
        samplers,
        curve_samplers,
        evidences,
        reports,
        features,
        after_the_fit,
        studies,
        files,
        imports,
    )
    groups = {group.__name__: group for group in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", choices=[*groups, []], help="all, by default")
    names = parser.parse_args().groups or groups
    warnings.simplefilter("ignore")
    show(HEADER)
    for name in names:
        for row in groups[name]():
            row.show()


if __name__ == "__main__":
    main()
