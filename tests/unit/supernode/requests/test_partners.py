from types import SimpleNamespace

import pytest

from assay_supernode.requests.partners import Owner, compatible, conflict


def owners(*partners):
    members = (SimpleNamespace(name=name, organisation=f"{name} Ltd") for name in "abcd")
    return [Owner(member, own) for member, own in zip(members, partners, strict=False)]


@pytest.mark.parametrize(
    ("partners", "kept"),
    [
        ((["*"], ["*"], ["*"]), [0, 1, 2]),
        (([], ["*"]), [1]),
        ((["b"], ["*"], ["*"], ["*"]), [1, 2, 3]),
        ((["b", "c Ltd"], ["a", "c"], ["*"], ["*"]), [0, 1, 2]),
        ((["b"], ["a"], ["d"], ["c"]), [0, 1]),
    ],
)
def test_the_group_is_large_and_everyone_left_out_is_told_why(partners, kept):
    everyone = owners(*partners)
    assert compatible(everyone) == kept
    group = [everyone[at] for at in kept]
    assert [at for at, owner in enumerate(everyone) if not conflict(owner, group)] == kept
