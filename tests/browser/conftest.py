import pytest

from tests.browser.sites import DESK, chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def open_page(browser):
    """Fails the test on a script's error, or on anything that the Content-Security-Policy blocks."""
    pages, problems = [], []

    def open_one(screen=DESK, **options):
        pages.append(page := browser.new_page(**screen, **options))
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda message: "Content Security" in message.text and problems.append(message.text)
        )
        return page

    yield open_one
    for page in pages:
        page.close()
    assert problems == []
