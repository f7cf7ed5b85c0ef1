"""The same seed gives the same table, wherever the work runs."""

import multiprocessing
import warnings
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, custom_model
from astropy.utils.exceptions import AstropyUserWarning
from study_cases import CASES, LINE, fit, line_data

from astropy_trk import MaxLikelihoodFitter, bootstrap, calibrate, fit_many
from astropy_trk.studies.parallel import run_all


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(3) as pool:
            yield pool
    elif request.param == "processes":
        # Spawned workers inherit nothing, so everything has to travel.
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        distributed = pytest.importorskip("distributed")
        cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            # The scheduler serves HTTP even with no dashboard, so give that a free local port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
        )
        with cluster, distributed.Client(cluster) as client:
            yield client.get_executor()


@pytest.fixture(scope="module")
def unpicklable():
    """A fitter and a model that plain pickle rejects."""
    model = custom_model(lambda x, a=2.0, b=1.0: a * x + b)(tied={"b": lambda m: m.a / 2})
    return MaxLikelihoodFitter("d05", priors=lambda p: -((p["a"] - 2) ** 2)), model


def assert_equal(table, other):
    assert table.colnames == other.colnames
    for name in table.colnames:
        assert table[name].tolist() == other[name].tolist(), name


@pytest.mark.parametrize("study", [bootstrap, calibrate])
def test_resampling_does_not_depend_on_the_workers(study, executor, unpicklable):
    for result in (fit(*unpicklable, LINE), fit(*CASES["trk"])):
        assert_equal(study(result, 5, seed=7, executor=executor), study(result, 5, seed=7))


def test_many_fits_do_not_depend_on_the_workers(executor, unpicklable):
    sets = [line_data(0), {"x": [1.0], "y": [1.0]}, line_data(1), line_data(1)]
    with pytest.warns(AstropyUserWarning, match="1 failed"):
        tables = [fit_many(*unpicklable, sets, executor=where) for where in (executor, None)]
    assert_equal(*tables)


def test_warnings_become_messages_and_the_filters_survive(executor):
    before, model = list(warnings.filters), Linear1D(bounds={"slope": (0, 1.5)})
    with pytest.warns(AstropyUserWarning, match="0 failed and 12 gave a warning") as caught:
        fit_many(CASES["d05"][0], model, [LINE] * 12, executor=executor)
    assert sum(issubclass(warning.category, AstropyUserWarning) for warning in caught) == 1
    assert warnings.filters == before


def test_chunks_come_back_in_order(executor):
    assert run_all(lambda own: [-i for i in own], range(203), executor, False, "", 2) == [
        -i for i in range(203)
    ]


class Stalled(Executor):
    """Fails the first job that it is given, and never starts the others."""

    def __init__(self):
        self.futures = []

    def submit(self, *_):
        self.futures.append(Future())
        self.futures[0].done() or self.futures[0].set_exception(OSError("lost a worker"))
        return self.futures[-1]


def test_work_is_chunked_and_cancelled_when_the_executor_breaks():
    stalled = Stalled()
    with pytest.raises(OSError, match="lost a worker"):
        bootstrap(fit(*CASES["d05"]), 1000, executor=stalled)
    assert 10 < len(stalled.futures) < 100
    assert all(future.cancelled() for future in stalled.futures[1:])


def test_seeds():
    result, state = fit(*CASES["chi2"]), np.random.get_state()[1].copy()  # noqa: NPY002

    def slopes(seed, n=3):
        return bootstrap(result, n, seed=seed)["slope"].tolist()

    sequence = np.random.SeedSequence(7)
    assert slopes(7) == slopes(7, 5)[:3] == slopes(np.random.default_rng(7))
    assert slopes(sequence) == slopes(sequence)
    assert slopes(7) != slopes(8) and slopes(None) != slopes(None)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_the_progress_bar(progress, shown, capsys):
    with ThreadPoolExecutor(2) as pool:
        for where in (pool, None):
            bootstrap(fit(*CASES["chi2"]), 4, executor=where, progress=progress)
            assert ("4/4" in capsys.readouterr().err) == shown


def test_only_executors_are_accepted():
    with pytest.raises(TypeError, match=r"concurrent.futures.Executor.*get_executor\(\)"):
        bootstrap(fit(*CASES["chi2"]), executor=2)
