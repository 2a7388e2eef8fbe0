import fake
import pytest
from servers import SEQUENCES, dev_cluster

import idraft


@pytest.fixture
def cluster():
    return fake.Cluster()


@pytest.fixture(scope="session")
def endpoints():
    """The HTTP addresses of a real cluster that has the sequences of idraft.yaml."""
    with dev_cluster(SEQUENCES) as addresses:
        yield addresses["http"]


@pytest.fixture
def client(endpoints):
    with idraft.Client(endpoints, timeout=60) as client:
        yield client
