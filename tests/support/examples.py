"""How many examples a property test gets: a few seeded ones, or with `make test-long` many fresh ones."""

from hypothesis import settings

_LONG_FACTOR = 20


def set_up_profiles():
    """The quick one is in use, unless pytest is given `--hypothesis-profile long`."""
    settings.register_profile("quick", derandomize=True, deadline=None, database=None)
    settings.register_profile("long", derandomize=False, deadline=None, database=None, print_blob=True)
    settings.load_profile("quick")


def examples(count, **options):
    """In place of Hypothesis's `settings`, whose `max_examples` would override any profile."""
    factor = 1 if settings().derandomize else _LONG_FACTOR
    return settings(max_examples=count * factor, **options)
