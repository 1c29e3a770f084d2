import pytest

from tests.support.drivers import Bench


@pytest.fixture
def open_bench(request):
    def open_bench(config_path):
        bench = Bench(config_path)
        request.addfinalizer(bench.end)
        return bench

    return open_bench
