"""Each command of a tutorial prints what the page shows. tests/tutorials.py has the rules."""

import pytest
from tutorials import PAGES, follow, matches


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_tutorial_can_be_followed(page, tmp_path):
    assert follow(page, tmp_path) > 0


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("one\ntwo 2.5 s\nthree\n", True),
        ("...\ntwo ... s\n...\n", True),
        ("one\n...\ntwo 2.5 s\nthree\n...\n", True),
        ("one\nthree\n", False),
        ("one\ntwo 2.5 s\n", False),
        ("one ...\nthree\n", False),
        ("...\nthree\n...\none\n", False),
        ("...\ntwo 2.6 s\n...\n", False),
        ("", False),
    ],
)
def test_dots_stand_for_what_a_page_leaves_out(shown, same):
    assert matches(shown, "one\ntwo 2.5 s  \nthree\n") == same
