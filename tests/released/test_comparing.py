"""The comparer passes what no caller can notice, and nothing else."""

import pytest
from released.comparing import breaks
from released.surface import describe

from tpugan.optimizers import Adam, Optimizer


def between(released, current, members=()):
    public = {"Optimizer": Optimizer}
    return list(breaks(describe(released, members, public), describe(current, members, public), "f"))


def released(a, b=1, *, c=(2, 3), **options): ...


def annotated(a: int, b: float = 1.0, *, c: tuple = (2, 3), **others) -> None: ...


@pytest.mark.parametrize(
    "current",
    [
        annotated,
        lambda a, b=1, d=0, *, e=0, c=(2, 3), **options: None,
        lambda a=0, b=1, c=(2, 3), **options: None,
    ],
)
def test_an_addition_passes(current):
    assert between(released, current) == []


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        (lambda a, *, c=(2, 3), **options: None, ["f(b) is gone"]),
        (lambda a, b=1, *, c=(2, 3): None, ["f(options) is gone"]),
        (lambda x, b=1, *, c=(2, 3), **options: None, ["f(a) is gone", "f(x) is new and required"]),
        (lambda a, d=0, b=1, *, c=(2, 3), **options: None, ["f(b) is no longer at position 1"]),
        (lambda a, *, b=1, c=(2, 3), **options: None, ["f(b) is no longer at position 1"]),
        (lambda a, /, b=1, *, c=(2, 3), **options: None, ["f(a) is no longer a keyword"]),
        (lambda a, b, *, c=(2, 3), **options: None, ["f(b) has lost its default"]),
        (lambda a, b=2, *, c=(2, 3), **options: None, ["f(b) was 1 and is 2"]),
        (lambda a, b=True, *, c=(2, 3), **options: None, ["f(b) was 1 and is True"]),
        (lambda a, b=1, *, c=(2, 4), **options: None, ["f(c).1 was 3 and is 4"]),
        (lambda a, b=1, *, c=(2, 3, 4), **options: None, ["f(c) was [2, 3] and is [2, 3, 4]"]),
        (lambda a, b=1, *, d, c=(2, 3), **options: None, ["f(d) is new and required"]),
    ],
)
def test_a_change_to_a_signature_is_named(current, expected):
    assert between(released, current) == expected


def test_a_default_is_compared_setting_by_setting():
    before, after = Adam(0.1), Adam(0.1, beta1=0.5)
    assert between(lambda x=before: None, lambda x=after: None) == ["f(x).beta1 was 0.9 and is 0.5"]


def test_a_class_keeps_its_bases_settings_attributes_and_methods():
    class Before(Optimizer):
        size: int = 1
        kind = "a"

        def hook(self, x): ...

    class Grown(Before):
        more: int = 0

    class Changed(Before):
        size = 2
        kind = "b"

        def hook(self, y): ...

    class Bare:
        pass

    members = ("kind", "hook")
    assert between(Before, Grown, members) == []
    assert between(Before, Changed, members) == [
        "f.members.kind.value was 'a' and is 'b'",
        "f.members.hook(x) is gone",
        "f.members.hook(y) is new and required",
        "f(size) was 1 and is 2",
    ]
    assert between(Before, Bare, members) == [
        f"f.{key} is gone" for key in ("is_a.Optimizer", "members.kind", "members.hook", "parameters")
    ]


def test_keys_may_be_added_but_not_removed():
    assert list(breaks({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}, "d": 3})) == []
    assert list(breaks({"a": {"b": 1}}, {"a": {"c": 1}})) == ["a.b is gone"]
