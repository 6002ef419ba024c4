import pytest

from sedkit import InputError
from sedkit.core.ids import match_ids


@pytest.mark.parametrize(
    ("wanted", "available", "expected"),
    [
        ("a.wav b.wav", "x/a.FLAC c.wav", {"a.wav": "x/a.FLAC"}),
        ("Y_1.000_2.000.wav", "Y_1.000_2.000 Y_1.000_2", {"Y_1.000_2.000.wav": "Y_1.000_2.000"}),
        ("a.left", "a.right a.left.wav", {"a.left": "a.left.wav"}),
        ("C:\\s1\\a.wav", "s1/a s2/a", {"C:\\s1\\a.wav": "s1/a"}),
        ("a s/a", "r/s/a.wav r/a.wav", {"a": "r/a.wav", "s/a": "r/s/a.wav"}),
        ("a.wav", "a.flac s/a.flac", {"a.wav": "a.flac"}),
        ("a.wav a.flac", "s/a.flac s/a.wav", {"a.wav": "s/a.wav", "a.flac": "s/a.flac"}),
        ("audio/a.wav", "scores/a", {"audio/a.wav": "scores/a"}),
        ("s1/a s2/a", "s1/a.wav s3/a.wav", {"s1/a": "s1/a.wav"}),
        ("s1/a s2/b", "s2/a.wav s2/b.wav", {"s2/b": "s2/b.wav"}),
        ("caf\u00e9.wav", "cafe\u0301.wav", {"caf\u00e9.wav": "cafe\u0301.wav"}),
        ("", "a", {}),
    ],
)
def test_ids_match(wanted, available, expected):
    assert match_ids(wanted.split(), available.split()) == expected
    assert match_ids(available.split(), wanted.split()) == {b: a for a, b in expected.items()}


@pytest.mark.parametrize("several", [["s1/a.wav", "s2/a.wav"], ["a.wav", "a.flac"]])
def test_a_tie_is_an_error(several):
    for sides in ((["a"], several), (several, ["a"])):
        with pytest.raises(InputError, match=several[1]):
            match_ids(*sides)
