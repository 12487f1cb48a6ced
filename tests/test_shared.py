"""The fixture that shares trained runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest


def test_a_folder_is_made_once_and_each_user_gets_a_whole_copy(shared):
    made = []

    def make(folder):
        made.append(folder)
        for number in range(50):
            (folder / str(number)).touch()

    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(lambda _: shared("counted", make), range(4)))
    assert len({*made, *copies}) == 5 and len(made) == 1
    assert [len(list(copy.iterdir())) for copy in copies] == [50] * 4


def test_a_failed_attempt_leaves_nothing(shared):
    with pytest.raises(ZeroDivisionError):
        shared("retried", lambda folder: (folder / "half").touch() or 1 / 0)
    copy = shared("retried", lambda folder: (folder / "whole").touch())
    assert [path.name for path in copy.iterdir()] == ["whole"]
