import pytest

from tests.support.distributions import Site


@pytest.fixture
def site(tmp_path):
    """A folder that already holds one healthy backend, Good."""
    site = Site(tmp_path)
    site.good = site.install("Good")
    return site
