import pytest

from haizea_rm.formats.values.sizes import parse_cpu, parse_rate, parse_size
from haizea_rm.model.errors import InputError


@pytest.mark.parametrize(
    ("parse", "value", "expected"),
    [
        (parse_size, 512, 512),
        (parse_size, 512.0, 512),
        (parse_size, "512M", 512),
        (parse_size, "4GiB", 4096),
        (parse_size, " 4 gb ", 4096),
        (parse_size, "1.5G", 1536),
        (parse_size, "1.3G", 1332),
        (parse_size, "2048K", 2),
        (parse_size, "1T", 1048576),
        (parse_cpu, 1, 100),
        (parse_cpu, 0.29, 29),
        (parse_cpu, ".5", 50),
        (parse_cpu, 1 / 3, 33),
        (parse_cpu, "2 Cores", 200),
        (parse_rate, "12.5", 12.5),
        (parse_rate, "50 MB/s", 50),
        (parse_rate, "1G/s", 1024),
    ],
)
def test_amounts(parse, value, expected):
    assert parse(value) == expected


@pytest.mark.parametrize(
    ("parse", "value", "cause"),
    [
        (parse_size, "1.024", "add a unit"),
        (parse_size, "1,024", "comma"),
        (parse_size, -1, "negative"),
        (parse_size, "4X", "expected a size"),
        (parse_size, "4096T", "limit"),
        (parse_size, False, "not false"),
        (parse_cpu, 0, "from 0.01"),
        (parse_cpu, 0.001, "from 0.01"),
        (parse_cpu, "50%", "cores"),
        (parse_cpu, float("nan"), "out of range"),
        (parse_rate, "0", "from 0.001"),
        (parse_rate, "100 Mb/s", "bits or bytes"),
        (parse_rate, "1Gbit/s", "a rate"),
    ],
)
def test_refused_amounts(parse, value, cause):
    with pytest.raises(InputError, match=cause):
        parse(value)
