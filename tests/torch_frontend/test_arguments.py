"""Lists, dictionaries and numbers for the call, keywords from files, and who may be called with them."""

import dataclasses
import json
import random
import re

import pytest
import torch
from torch import nn

from nncomplexity import InputError, profile
from nncomplexity.frontends.keywords import parse_keywords, parse_value
from nncomplexity.frontends.torch.inputs import arguments_for
from nncomplexity.options import make_options

CODE = """
import functools, os, pathlib
import torch
from torch import nn

HERE = pathlib.Path(__file__).parent


class Inter(nn.Module):
    def __init__(self, width=2, spec="1_1"):
        super().__init__()
        assert isinstance(spec, str)
        self.head, self.reuse = nn.Conv2d(3, width, 1), nn.Conv2d(5, width, 1)
        self.notes = HERE / "notes"

    def forward(self, x, dpb, repeats=1):
        assert dpb["kind"] == "P"
        for _ in range(repeats):
            y = self.head(x)
        return y if dpb["refs"][0] is None else y + self.reuse(torch.cat(dpb["refs"], 1))


@functools.lru_cache
def wrapped(width):
    return nn.Conv2d(3, width, 1)


bound = functools.partial(nn.Conv2d, 3, kernel_size=1)
own_partial = functools.partial(wrapped)
make_folder = functools.partial(os.mkdir)
note = HERE / "note"
"""
CALL = ["--call-arg", "dpb.kind=P", "--shape", "x=1x3xHxW", "--input", "8x8", "--convention", "core"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def macs_per_pixel(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["models"][0]["macs"] / 64


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--call-arg dpb.refs.0=None", 6),
        ("--call-arg dpb.refs=[None] --call-arg repeats=3 --arg spec=4_4_2", 18),
        ("--shape dpb.refs.1=1x2xHxW --shape dpb.refs.0=1x3xHxW --arg width=4", 4 * (3 + 5)),
    ],
)
def test_paths_build_lists_and_dictionaries(words, expected, project, cli):
    assert (
        macs_per_pixel(cli("report", "model.py:Inter", *CALL, *words.split(), "--format", "json")) == expected
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Give that entry too: --shape dpb.refs="),
        ("--shape dpb.refs.1=1x2xHxW", "'dpb.refs.0' is not given"),
        ("--shape dpb.refs.99999999=1x2xHxW", "up to 10,000 items"),
        ("--shape dpb.refs.0=1x2xHxW --shape dpb.refs.a=1", "a list has no part 'a'"),
        ("--shape dpb.kind=1x2xHxW", "Both --shape and --call-arg"),
        ("--shape dpb=1x2xHxW", "Both 'dpb' and its part 'dpb.kind'"),
        ("--shape dpb..a=1", "is not the path"),
        ("--call-arg repeat=2", "--call-arg names 'repeat'.*Did you mean 'repeats'"),
        ("--call-arg dpb.kind=I", "'dpb.kind' twice"),
        ("--call-arg 2", "--call-arg qp=32"),
        ("--key teacher", "--weights"),
    ],
)
def test_mistakes_in_paths_are_named(words, message, project, cli):

    result = cli("report", "model.py:Inter", *CALL, *words.split())
    assert result.exit_code == 2 and re.search(message, result.stderr), result.stderr


def random_tree(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(["tensor", None, 3, "text"])
    items = [random_tree(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return items if rng.random() < 0.5 else dict(zip("abc", items, strict=False))


def leaves(tree, path):
    if not isinstance(tree, list | dict):
        return [(path, tree)]
    parts = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [leaf for key, part in parts for leaf in leaves(part, f"{path}.{key}")]


@pytest.mark.parametrize("seed", range(30))
def test_any_tree_can_be_given_by_its_leaves_in_any_order(seed):
    rng = random.Random(seed)
    trees = {name: random_tree(rng, 3) for name in ("first", "second", "named")}
    stated = [leaf for name, tree in trees.items() for leaf in leaves(tree, name)]
    rng.shuffle(stated)
    shapes = {path: (1,) for path, leaf in stated if leaf == "tensor"}
    options = make_options({"shape": shapes, "call_arguments": {p: v for p, v in stated if p not in shapes}})

    def call(first, second=0, *, named):
        return {"first": first, "second": second, "named": named}

    args, kwargs = arguments_for(call, None, None, options, torch.float32).filled(lambda name: "tensor")
    assert call(*args, **kwargs) == trees


def test_paths_change_a_copy_of_the_example(net, count):
    @dataclasses.dataclass(frozen=True)
    class Buffer:
        refs: tuple
        repeats: int = 1

    def run(m, x, dpb):
        return [m.conv(each) for each in (x, *dpb.refs) * dpb.repeats if each is not None]

    picture = torch.ones(1, 3, 8, 8)
    example = Buffer((picture, None))
    options = {"shape": "input1.refs.1=1x3x8x8", "call_arguments": {"input1.repeats": 2}}
    assert count(net(run, conv=nn.Conv2d(3, 1, 1)), picture, example, **options).macs == 6 * 64 * 3
    assert (example.refs[1], example.repeats) == (None, 1)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("4_4_2", "4_4_2"),
        ("442", 442),
        ("['4_4', 1]", ["4_4", 1]),
        ("None", None),
        ("true", True),
        ("{[]: 1}", "{[]: 1}"),
    ],
)
def test_values_as_people_type_them(text, value):
    assert parse_value(text) == value
    assert parse_keywords([f"a = {text}"], "--arg") == {"a": value}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", '{"width": 5}'),
        ("C.JSON:model", '\ufeff{"model": {"class": "Inter",\r\n"path": "../model.py", "width": 5}}'),
        ("c.json:nets.1", '{"nets": [{"width": 9}, {"width": 5}]}'),
        ("c.toml:a.b", "[a.b]\nwidth = 5"),
    ],
)
def test_keywords_from_a_file(name, text, project, cli):
    (project / name.partition(":")[0]).write_text(text, "utf-8")
    command = ["report", "model.py:Inter", *CALL, "--call-arg", "dpb.refs.0=None", "--arg-file", name]
    assert macs_per_pixel(cli(*command, "--format", "json")) == 15
    assert macs_per_pixel(cli(*command, "--arg", "width=7", "--format", "json")) == 21
    if "toml" not in name:
        assert "is an input" in cli(*command, "--format", "json", "-o", name.partition(":")[0]).stderr


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{"model": {"width": 5}}', "--arg-file c.json:model"),
        ("c.json:modle", '{"model": {}}', "Did you mean 'model'"),
        ("c.json", '{"widht": 5}', "unexpected keyword argument 'widht'"),
        ("c.json:width", '{"width": 5}', "not a table"),
        ("c.json", '{\n"width" 5}', "not valid JSON.*line 2"),
        ("c.yaml", "width: 5", "not a JSON or TOML file"),
    ],
)
def test_mistakes_in_such_a_file(name, text, message, project):
    (project / name.partition(":")[0]).write_text(text)
    with pytest.raises(InputError, match=message):
        profile("model.py:Inter", arg_file=name)


def test_a_proposal_keeps_them_and_finds_its_files_from_elsewhere(project, cli, monkeypatch):
    (project / "c.json").write_text('{"model": {"width": 5}}')
    given = ["--call-arg", "dpb.refs.0=None", "--arg-file", "c.json:model"]
    assert cli("init", "model.py:Inter", *CALL, *given, "-o", "p.toml").exit_code == 0
    (project / "typed.toml").write_text(
        'input = "8x8"\nconvention = "core"\n[models.a]\npath = "model.py:Inter"\nshape = ["x=1x3xHxW"]\n'
        'arg-file = ".\\c.json:model"\ncall_arguments = { dpb.kind = "P", dpb.refs = ["None"] }'
    )
    monkeypatch.chdir(project.parent)
    assert [profile(project / name).macs_per_pixel for name in ("p.toml", "typed.toml")] == ["15", "15"]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("os.mkdir", 'arguments = { path = "made" }'),
        ("os.mkdir", 'arg_file = "made.json"'),
        ("make_folder", 'arguments = { path = "made" }'),
        ("note.write_text", 'arguments = { data = "made" }'),
        ("bound", "arguments = { out_channels = 2 }"),
        ("Inter", 'method = "notes.write_text"\ncall_arguments = { data = "made" }'),
    ],
)
def test_a_proposal_needs_trust_to_hand_arguments_to_a_library(name, keys, project):
    (project / "made.json").write_text('{"path": "made"}')
    (project / "p.toml").write_text(f'input = "8x8"\n[models.a]\npath = "model.py:{name}"\n{keys}')
    with pytest.raises(InputError, match="--trust"):
        profile("p.toml")
    assert {path.name for path in project.iterdir()} == {"made.json", "model.py", "p.toml"}
    if name == "bound":
        assert profile("p.toml", trust=True).parameters == 8


@pytest.mark.parametrize("path", ["model.py:wrapped", "model.py:own_partial", "model:wrapped"])
def test_the_projects_own_code_needs_none(path, project):
    (project / "p.toml").write_text(
        f'input = "8x8"\n[models.a]\npath = "{path}"\narguments = {{ width = 2 }}'
    )
    assert profile("p.toml").parameters == 8
