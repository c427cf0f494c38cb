"""Proposal files, and the proposal that models on the command line make."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, cast

from msgspec import defstruct
from msgspec.structs import asdict, fields, replace

from nncomplexity.ctc.schema import ResultsSpec, as_fields
from nncomplexity.frontends.keywords import split_arg_file
from nncomplexity.frontends.sources import is_python
from nncomplexity.options import Options, Settings, convert, make_options, tidy
from nncomplexity.proposal.limits import Limit, read_limits
from nncomplexity.proposal.toml_files import located, lower_keys, read_toml
from nncomplexity.report.complexity import Case, Statements
from nncomplexity.report.geometry import Planes
from nncomplexity.report.training import TrainingSpec
from nncomplexity.support.errors import InputError, listing, refuse_newer, suggestion
from nncomplexity.support.sizes import Size

SCHEMA = 1
SHARED = ("input", "chroma", "convention", "per")
"""Options that describe the whole proposal, where the others are defaults for its models."""


class ModelTable(Settings, frozen=True, kw_only=True):
    path: str
    planes: Planes = "all"
    encoder_only: bool = False
    budget: dict[str, Any] = {}


class _Top(Settings, frozen=True, kw_only=True):
    schema: int = SCHEMA
    models: dict[str, ModelTable] = {}
    cases: dict[str, Case] = {}
    budget: dict[str, Any] = {}
    training: TrainingSpec | None = None
    results: ResultsSpec | None = None


# A Struct can take fields from one base only, so those of Statements are added by name.
_STATEMENTS = [(each.name, each.type, each.default) for each in fields(Statements)]
ProposalFile = cast(type[_Top], defstruct("ProposalFile", _STATEMENTS, bases=(_Top,), kw_only=True))


@dataclass
class Member:
    name: str | None
    """None where the model's own name will do."""
    source: object
    options: Options
    planes: Planes = "all"
    encoder_only: bool = False
    args: Sequence[Any] | None = None
    kwargs: Mapping[str, Any] | None = None


@dataclass
class Proposal:
    members: list[Member]
    options: Options
    cases: dict[str, Case] = field(default_factory=dict)
    limits: list[Limit] = field(default_factory=list)
    statements: Statements = field(default_factory=Statements)
    training: TrainingSpec | None = None
    results: ResultsSpec | None = None
    path: Path | None = None


def proposal_of(sources: Sequence[object], given: Mapping[str, Any]) -> Proposal:
    """Models without a file. They all add."""
    options = make_options(given)
    if len(sources) == 1:
        return Proposal([Member(None, sources[0], options)], options)
    own = make_options({**given, "per": None})
    return Proposal([Member(n, s, own) for n, s in zip(names_for(sources), sources, strict=True)], options)


def names_for(sources: Sequence[object]) -> list[str]:
    """The stem of each file, with its folder or a number where stems repeat."""

    def name(source: object, parts: int) -> str:
        if not isinstance(source, str | Path):
            return type(source).__name__
        if is_python(str(source)):
            return str(source).rpartition(":")[2]
        return "_".join([*Path(source).parts[-parts:-1], Path(source).stem])

    short = Counter(name(source, 1) for source in sources)
    names = [name(source, 1 if short[name(source, 1)] == 1 else 2) for source in sources]
    totals = Counter(names)
    free = {each: _numbered(each, totals) for each in totals}
    return [each if totals[each] == 1 else next(free[each]) for each in names]


def _numbered(name: str, taken: Container[str]) -> Iterator[str]:
    return (numbered for number in count(1) if (numbered := f"{name}_{number}") not in taken)


def load_proposal(path: Path, given: Mapping[str, Any]) -> Proposal:
    """`given` holds the options of the command line, which win over the file's."""
    top = lower_keys(read_toml(path), f"{path}: ")
    if isinstance(version := top.get("schema"), int):
        refuse_newer(version, SCHEMA, f"{path} has proposal schema")
    tables = top.pop("models", None)
    if isinstance(top.get("results"), dict):
        top["results"] = as_fields(lower_keys(top["results"], f"{path}: [results] "), f"{path}: [results] ")
    file = convert(tidy(top, f"{path}: "), ProposalFile, f"{path}: ")
    if not tables or not isinstance(tables, dict):
        raise InputError(
            f'{path} names no model. Add one, as in [models.luma] followed by path = "luma.onnx".'
        )
    given = tidy(given)
    shared = {name: getattr(file, name) for name in Settings.__struct_fields__}
    make_options(given)  # A fault on the command line is not the file's.
    options = make_options({**shared, **given}, f"{path}: ")
    picture = given.pop("input", None)
    members = [_member(path, name, table, shared, given) for name, table in tables.items()]
    if picture:
        _resize(path, members, file.input, picture)
    if len(members) == 1 and options.per:
        members[0].options = replace(members[0].options, per=options.per)
    _check_cases(path, file.cases, list(tables))
    statements = Statements(**{name: getattr(file, name) for name in Statements.__struct_fields__})
    limits = _limits(path, list(tables))
    return Proposal(members, options, file.cases, limits, statements, file.training, file.results, path)


def _member(path: Path, name: str, table: Any, shared: dict[str, Any], given: dict[str, Any]) -> Member:
    where = f"{path}: [models.{name}] "
    keys = tidy(lower_keys(table, where), where)
    if "path" not in keys and not set(keys) - set(ModelTable.__struct_fields__):
        raise InputError(f'{where}has no path. Add one, as in path = "luma.onnx".')
    model = convert(keys, ModelTable, where)
    if "convention" in keys:
        raise InputError(
            f"{where}sets a convention, but a proposal has only one. Put it at the top of the file."
        )
    own = {key: value for key, value in asdict(model).items() if key in keys and key in shared}
    typed = {key: value for key, value in given.items() if key not in SHARED}
    # The proposal's `per` chooses its divisor, and is no default for the models.
    values = {**shared, **given, "per": None, **own, **typed}
    if values["weights"] and "weights" not in given:
        values["weights"] = located(values["weights"], path.parent)
    if values["arg_file"] and "arg_file" not in given:
        file, key = split_arg_file(values["arg_file"])
        values["arg_file"] = f"{located(file, path.parent)}:{key}".rstrip(":")
    if "call_arguments" not in given:
        values["call_arguments"] = _with_none(values["call_arguments"])
    values["proposal_folder"] = str(path.parent)
    source = located(model.path, path.parent)
    return Member(name, source, make_options(values, where), model.planes, model.encoder_only)


def _resize(path: Path, members: list[Member], top: Size | None, asked: Size) -> None:
    """Applies `--input`. Where the models' pictures differ, it can only name the proposal's."""
    sizes = {each.name: each.options.input for each in members}
    apart = [str(name) for name, size in sizes.items() if size != top]
    if top and apart and top != asked:
        raise InputError(
            f"{path}: {listing(apart)} has an input of its own, so --input cannot resize the proposal. "
            "Change the sizes in the file."
        )
    is_one_picture = not top and len(set(sizes.values())) == 1
    for member in members:
        if is_one_picture or sizes[member.name] == top:
            member.options = replace(member.options, input=asked)


def _with_none(value: Any) -> Any:
    """TOML has no None, so the text stands for it, as on the command line."""
    if isinstance(value, dict):
        return {key: _with_none(each) for key, each in value.items()}
    return [*map(_with_none, value)] if isinstance(value, list) else None if value == "None" else value


def _models_in(items: Iterable[Any]) -> Iterator[str]:
    for item in items:
        yield from [item] if isinstance(item, str) else _models_in(item)


def _check_cases(path: Path, cases: dict[str, Case], names: list[str]) -> None:
    for case, items in cases.items():
        if not items or not all(items):
            raise InputError(f'{path}: case {case} has an empty list. Example: {case} = [["a", "b"], "c"]')
        for name in _models_in(items):
            if name not in names:
                raise InputError(
                    f"{path}: case {case} names '{name}', which is not a model. {suggestion(name, names)}"
                )
    used = set(_models_in(cases.values()))
    if cases and (forgotten := [name for name in names if name not in used]):
        raise InputError(
            f"{path}: no case runs {listing(forgotten)}. Add it to a list in [cases], or remove it."
        )


def _limits(path: Path, names: list[str]) -> list[Limit]:
    top = lower_keys(read_toml(path, parse_float=str), "")  # As text, so that no digit of a limit is lost.
    limits = read_limits(top.get("budget", {}), names, f"{path}: [budget] ")
    for name, table in top["models"].items():
        own = lower_keys(table, "").get("budget", {})
        limits += [
            each._replace(model=name) for each in read_limits(own, [], f"{path}: [models.{name}.budget] ")
        ]
    return limits
