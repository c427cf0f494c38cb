"""How many faults do the tests find? python -m benchmarks.mutation [--sample N] [--seed N] [--area NAME]

mutmut makes faulty versions of each function, the mutants. This script tries a seeded sample of them, each in
a fork of one pytest process, on the tests that reach the changed statement, the quickest first.
It needs Linux and Python 3.11 or later.
"""

import argparse
import ast
import builtins
import difflib
import gc
import importlib
import json
import os
import random
import resource
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import psutil
import pytest
from _pytest.runner import runtestprotocol

from benchmarks.harness import Row, installed, show

PACKAGE = Path(__file__).resolve().parent.parent / "nncomplexity"
SOURCES = {
    "geometry": {"geometry": "*", "support": "dims"},
    "worst case": {
        "counters": "paths",
        "frontends": "search selections unknowns",
        "frontends/onnx": "choices selections",
        "frontends/torch": "bytecode calls decisions fingerprints numbers purposes questions "
        "remains runs selections streams symbols tallies terms",
    },
    "parameters": {
        "counters": "carriers contents parameters weights",
        "graph": "flow storing",
        "frontends/torch": "first_call",
    },
    "hardware": {"counters": "line_buffers rows streaming timing traffic"},
}
TESTS = {
    "geometry": "geometry placement proposal/test_worst_case.py",
    "worst case": "worst_case torch_frontend/test_paths.py torch_frontend/test_random_programs.py "
    "torch_frontend/test_values.py onnx_frontend/test_control_flow.py onnx_frontend/test_selections.py "
    "torch_frontend/test_chance.py torch_frontend/test_research_habits.py",
    "parameters": "counters torch_frontend/test_first_call.py torch_frontend/test_stored_precision.py",
    "hardware": "hardware",
}
GOAL = 0.9
SPARE_BYTES = 4 << 30


class Mutant(NamedTuple):
    file: Path
    line: int
    source: str


def files_of(area):
    patterns = [f"{folder}/{name}.py" for folder, names in SOURCES[area].items() for name in names.split()]
    return [file for pattern in patterns for file in sorted(PACKAGE.glob(pattern))]


def tests_of(area):
    return tuple(f"tests/{name}" for name in TESTS[area].split())


def sample_of(area, size, seed):
    """The number of all mutants, and a sample of them."""
    from mutmut.mutation.file_mutation import create_mutations

    found = []
    for file in files_of(area):
        module, mutations, *_ = create_mutations(str(file), file.read_text("utf-8"))
        found += [
            (file, module, each)
            for each in mutations
            if type(each.contained_by_top_level_function).__name__ == "FunctionDef"
        ]
    return len(found), [
        Mutant(
            file, each.source_span.start_line, module.deep_replace(each.original_node, each.mutated_node).code
        )
        for file, module, each in random.Random(seed).sample(found, min(size, len(found)))
    ]


def definitions(tree, code, prefix=""):
    """The name, syntax and code of each function and method."""
    codes = {each.co_name: each for each in code.co_consts if isinstance(each, CodeType)}
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield from definitions(node, codes[node.name], f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef):
            yield prefix + node.name, node, codes[node.name]


class Probes(ast.NodeTransformer):
    """Makes each statement note that it ran."""

    def __init__(self, file):
        self.name = file.relative_to(PACKAGE)

    def visit(self, node):
        self.generic_visit(node)
        if not isinstance(node, ast.stmt) or isinstance(node, ast.ImportFrom):
            return node
        return [ast.parse(f"REACHED.add('{self.name}:{node.lineno}')").body[0], node]


class Trial:
    """A pytest plugin that takes over the loop over the tests."""

    def __init__(self, options):
        self.options, self.passes, self.ways = options, {}, {}

    def install(self, file, tree):
        """Changes the functions in place, since other modules have imported them by name."""
        for name, node, code in definitions(tree, compile(tree, str(file), "exec")):
            for function in self.functions.get((str(file), name), ()):
                function.__code__ = code
                if any(isinstance(each, ast.Constant) for each in node.args.defaults):
                    function.__defaults__ = tuple(
                        each.value if isinstance(each, ast.Constant) else old
                        for each, old in zip(node.args.defaults, function.__defaults__, strict=True)
                    )

    def survey(self, items, files):
        """The seconds that each test takes, and the statements that it reaches."""
        cache = self.options.cache
        known = json.loads(cache.read_text("utf-8")) if cache and cache.exists() else {}
        builtins.REACHED = reached = set()
        for file in files:
            self.install(file, Probes(file).visit(ast.parse(file.read_text("utf-8"))))
        warmed = Counter()
        for item in items:
            # Some known tests run too, so that the forks find everything imported.
            if item.nodeid in known and (warmed[item.path] > 1 or known[item.nodeid][0] > 3):
                continue
            warmed[item.path] += 1
            self.forget()
            reached.clear()
            start = time.process_time()
            if passes(item):
                known[item.nodeid] = (time.process_time() - start, sorted(reached))
            else:
                print(f"{item.nodeid} fails without a mutant, and is left out.", flush=True)
        for file in files:
            self.install(file, ast.parse(file.read_text("utf-8")))
        self.forget()
        if cache:
            cache.write_text(json.dumps(known), "utf-8")
        return {
            item: (known[item.nodeid][0], set(known[item.nodeid][1]))
            for item in items
            if item.nodeid in known
        }

    def forget(self):
        for cache in self.caches:
            cache.cache_clear()

    def first_failure(self, items, mutant=None):
        """A test that crashes or does not end has failed too."""
        reader, writer = os.pipe()
        if not (child := os.fork()):
            status = 1
            try:
                resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_BYTES, -1))
                if mutant:
                    self.install(mutant.file, ast.parse(mutant.source))
                for item in items:
                    os.write(writer, b".")
                    signal.setitimer(signal.ITIMER_PROF, 3 + 5 * self.surveyed[item][0])
                    if not passes(item):
                        break
                else:
                    status = 0
            finally:
                os._exit(status)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            started = len(pipe.read())
        return items[started - 1] if os.waitpid(child, 0)[1] and started else None

    def in_order(self, items, own_tests, file):
        """The quickest first. A test waits if it is another area's, or takes a way that others have taken."""
        ways, waits = Counter(), {}
        for item in sorted(items, key=lambda item: self.surveyed[item][0]):
            seconds, reached = self.surveyed[item]
            if (item, file) not in self.ways:
                self.ways[item, file] = frozenset(each for each in reached if each.startswith(file))
            ways[way := self.ways[item, file]] += 1
            waits[item] = seconds * ways[way] * (1 if item.nodeid.startswith(own_tests) else 5)
        return sorted(items, key=waits.get)

    def verdict(self, area, mutant):
        statements = [
            each for each in ast.walk(ast.parse(mutant.file.read_text("utf-8"))) if isinstance(each, ast.stmt)
        ]
        around = max(
            (each for each in statements if each.lineno <= mutant.line <= each.end_lineno),
            key=lambda each: each.lineno,
        )
        line = around.body[-1].lineno if isinstance(around, ast.FunctionDef) else around.lineno
        place = f"{mutant.file.relative_to(PACKAGE)}:{line}"
        reaching = [item for item, (_, reached) in self.surveyed.items() if place in reached]
        reaching = self.in_order(reaching, tests_of(area), place.partition(":")[0])
        chosen, seconds = [], 0
        for item in reaching:
            if (seconds := seconds + self.surveyed[item][0]) <= self.options.seconds:
                chosen.append(item)
        if chosen and (killer := self.first_failure(chosen, mutant)):
            if killer not in self.passes:
                self.passes[killer] = not self.first_failure([killer])
            return "" if self.passes[killer] else f"{killer.nodeid} fails in a fork without the mutant too"
        return f"survived {len(chosen)} of {len(reaching)} tests"

    def pytest_runtestloop(self, session):
        files = [file for area in SOURCES for file in files_of(area)]
        for file in files:
            importlib.import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts))
        self.functions, self.caches = {}, []
        for each in gc.get_objects():
            if type(each) is FunctionType:
                self.functions.setdefault((each.__code__.co_filename, each.__code__.co_qualname), []).append(
                    each
                )
            elif type(each).__name__ == "_lru_cache_wrapper" and each.__module__.startswith(PACKAGE.name):
                self.caches.append(each)
        self.surveyed, rows = self.survey(session.items, files), []
        for area in self.options.area or SOURCES:
            total, mutants = sample_of(area, self.options.sample, self.options.seed)
            gc.collect()
            gc.freeze()  # Or each fork would copy all memory to look for garbage.
            dead = 0
            for mutant in mutants:
                if verdict := self.verdict(area, mutant):
                    lines = difflib.unified_diff(
                        mutant.file.read_text("utf-8").split("\n"), mutant.source.split("\n"), n=0
                    )
                    change = "\n".join(f"  {line[0]} {line[1:].strip()}" for line in list(lines)[3:])
                    print(f"{mutant.file.relative_to(PACKAGE)}:{mutant.line} {verdict}\n{change}", flush=True)
                dead += not verdict
            killed = f"{dead} of {len(mutants)}"
            print(f"{area}: {killed} killed\n", flush=True)
            rows.append(
                Row(f"{area} ({total} mutants)", killed, "", f"{GOAL:.0%}", dead >= GOAL * len(mutants))
            )
        show("Mutants killed", rows)
        return True


def passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--area", action="append", choices=SOURCES, help="default: all")
    parser.add_argument("--sample", type=int, default=100, help="mutants for each area")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--seconds", type=float, default=30, help="a mutant has survived after this much testing"
    )
    parser.add_argument("--cache", type=Path, help="remembers what each test reaches, until the code changes")
    options = parser.parse_args()
    if not installed("mutmut"):
        sys.exit("This benchmark needs mutmut: pip install 'mutmut==3.10.*'")
    tests = [path for area in options.area or TESTS for path in tests_of(area)]
    return pytest.main([*tests, "-qq", "--tb=no", "-p", "no:cacheprovider"], [Trial(options)])


if __name__ == "__main__":
    sys.exit(main())
