"""Writes the operator table and the JSON Schemas from the source: python -m docs.generate"""

import json
from collections import defaultdict
from pathlib import Path

import msgspec
import onnx

from nncomplexity.frontends.onnx import control, sequences
from nncomplexity.frontends.onnx.rules import RULES
from nncomplexity.options import SIZES
from nncomplexity.proposal.file import ProposalFile
from nncomplexity.report.complexity import Report

FOLDER = Path(__file__).parent
HEAD = """# ONNX operators

`python -m docs.generate` writes this page from the rules. [Counting](counting.md) explains the kinds of
MACs: convolution, matrix, multiply and interpolation. Additions, activations, normalisation, pooling,
reductions and other arithmetic are listed beside the MACs. An operator that is *unknown*, or not on this
page, makes the report incomplete until you [give it a rule](counting.md#your-own-operators).
"""
BY_BODY = "as the body that defines it in the standard"


def operator_costs():
    costs = {name: rule.cost for name, rule in RULES.items()}
    costs |= dict.fromkeys(["Constant", "Shape", "Size", *sequences.HANDLERS], "free")
    costs |= dict.fromkeys([*control.HANDLERS, "SequenceMap"], "by its subgraphs")
    return costs


def operators_page():
    domains = defaultdict(lambda: defaultdict(list))
    for name, cost in sorted(operator_costs().items()):
        domain, _, operator = name.rpartition("::")
        domains[domain][cost].append(operator)
    lines = [HEAD]
    for domain, by_cost in sorted(domains.items()):
        lines += [f"## {domain or 'Standard operators'}", "", "| Cost | Operators |", "|---|---|"]
        lines += [f"| {cost} | {', '.join(names)} |" for cost, names in sorted(by_cost.items())]
        if not domain:
            lines.append(f"| {BY_BODY} | Every other standard operator |")
        lines.append("")
    return "\n".join(lines)


def operators_without_rule_or_body():
    standard = [schema for schema in onnx.defs.get_all_schemas() if not schema.domain]
    bodiless = [s.name for s in standard if not (s.has_function or s.has_context_dependent_function)]
    return sorted(set(bodiless) - set(operator_costs()))


def schema_text(struct, widen=None):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(struct)}
    for definition in schema["$defs"].values():
        for name, other in (widen or {}).items():
            if name in definition.get("properties", {}):
                definition["properties"][name] = {"anyOf": [definition["properties"][name], other]}
    return json.dumps(schema, indent=1, ensure_ascii=False) + "\n"


def generated():
    other_spellings = {"shape": {"type": ["string", "object"]}, "chroma": {"enum": [400, 420, 422, 444]}}
    other_spellings |= {name: {"type": "string"} for name in (*SIZES, "precision")}
    return {
        FOLDER / "operators.md": operators_page(),
        FOLDER / "schemas" / "report.schema.json": schema_text(Report),
        FOLDER / "schemas" / "proposal.schema.json": schema_text(ProposalFile, other_spellings),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
