"""The examples of the last release's manual still run."""

import pytest
from released.observe import FOLDER, RELEASES
from test_docs import PAGES, examples, marks_of, run_examples

STORED = sorted((FOLDER / RELEASES[-1] / "manual").iterdir())


def changed(pages):
    """Less those that `test_docs.py` runs, because one of today's pages has all their examples, in order."""
    todays = [examples(page) for page in PAGES]
    return [page for page in pages if not any(is_within(examples(page), blocks) for blocks in todays)]


def is_within(some, blocks):
    rest = iter(blocks)
    return all(block in rest for block in some)


@pytest.mark.slow
@pytest.mark.parametrize("page", [pytest.param(x, id=x.name, marks=marks_of(x)) for x in changed(STORED)])
def test_a_released_page_still_runs(page, tmp_path, request):
    run_examples(page, tmp_path, request)


def test_every_stored_page_has_examples():
    assert STORED
    assert [page.name for page in STORED if not examples(page)] == []


def test_only_a_page_that_differs_from_today_s_is_run(tmp_path, request):
    today = next(page for page in PAGES if page.name == "data.md")
    page = tmp_path / today.name
    page.write_text(today.read_text().replace("<!-- test -->\n```sh\n", "<!-- test -->\n```sh\nexit 7\n"))
    assert changed([today, page]) == [page]
    with pytest.raises(AssertionError, match="exit 7"):
        test_a_released_page_still_runs(page, tmp_path, request)
