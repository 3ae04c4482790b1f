"""The part of tests/released that needs PyTorch."""

import json

import pytest
from released import surface
from released.conversation import assert_answers

pytestmark = pytest.mark.parametrize("release", surface.RELEASES, ids=lambda release: release.name)


def test_the_agent_answers_the_released_viewer(lab, release):
    process = surface.launch(lab, release / "module.py")
    assert_answers(lab, process, surface.load(release, "module-conversation"))


def test_a_nan_report_keeps_its_keys(lab, release):
    (lab.folder / "sicken").touch()
    surface.launch(lab, release / "module.py", "--break-on-nan", "--report", "r.json").finish()
    today = surface.types([json.loads((lab.folder / "r.json").read_text())])
    assert not surface.lost_types(surface.types([surface.load(release, "nan-report")]), today)
