import os
from pathlib import Path

import pytest
import saraug
from hypothesis import settings
from saraug.settings.data import Simulation
from saraug.simulation.datasets import write_simulated_datasets
from threadpoolctl import threadpool_limits

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def limit_threads():
    """Use one thread per process: tests run in parallel, and idle library threads busy-wait."""
    import torch

    torch.set_num_threads(1)
    threadpool_limits(1)


@pytest.fixture(scope="session")
def real():
    if not os.environ.get("SARAUG_TEST_DATA"):
        pytest.skip("SARAUG_TEST_DATA is not set to a directory of real data")
    return Path(os.environ["SARAUG_TEST_DATA"])


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    root = tmp_path_factory.mktemp("simulated")
    simulation = Simulation(
        size_px=64,
        mstar_classes=["alpha", "bravo", "charlie"],
        mstar_chips={15: 12, 17: 12},
        sample_chips={"echo": (10, 4), "golf": (10, 4)},
        clutter_scenes=4,
        ships=12,
        aircraft=6,
    )
    write_simulated_datasets(root, simulation)
    return root


@pytest.fixture(scope="session")
def raw(simulated):
    return saraug.read_chips(simulated / "mstar_raw", depressions=[17])


@pytest.fixture(scope="session")
def masked(simulated):
    return saraug.read_chips(simulated / "mstar_jpeg", masks=simulated / "sarbake", depressions=[17])


@pytest.fixture(scope="session")
def clutter(simulated):
    return saraug.read_chips(simulated / "mstar_clutter", size_px=64)
