"""`--help`."""

import re

import pytest

from nncomplexity.cli.main import main


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_option_is_listed_once(cli, name):
    sections = re.split(r"\n\w[\w ]+:\n", cli(name, "-h").stdout, maxsplit=1)[1]
    listed = [flag for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", sections, re.M) if flag != "--help"]
    options = [
        each for each in main.get_command(None, name).params if each.opts[0][0] == "-" and not each.hidden
    ]
    assert sorted(listed) == sorted(max(option.opts, key=len) for option in options)


def test_options_stand_under_their_heading(cli):
    text = cli("report", "--help").stdout
    places = [
        text.index(word) for word in ("What one call covers:", "  --block", "PyTorch models:", "  --weights")
    ]
    assert places == sorted(places)
