"""Whatever happens to a log or a table, the answer is a result, a named hole or a clear error."""

import json
import os
import random
import re

import msgspec
import pytest

from fixtures.results.build import QPS, decoder_log, encoder_log, pictures, write
from nncomplexity.ctc.results import compare_results
from nncomplexity.document import Document
from nncomplexity.report.results import Results
from nncomplexity.support.errors import InputError
from nncomplexity.views.results import results_blocks
from nncomplexity.writers import render
from tests.ctc.test_learned_codecs import PSNR, RATES, compressai, dcvc

ROUNDS = int(os.environ.get("MUTATIONS", "250"))
ODD_VALUES = [
    *(b"", b"0", b"0.0", b"-1", b"-3.5", b"nan", b"-nan", b"inf", b"1e308", b"1e-320", b"9" * 400, b"1.0"),
    *(
        b"999.9900",
        b"7ff8000000000000",
        b"7fefffffffffffff",
        b"0000000000000001",
        b'"',
        b"\xff",
        b"\n",
        b"1,5",
    ),
]


def mutated(content, chance):
    for _ in range(chance.choice((1, 1, 2, 5))):
        start = chance.randrange(len(content) + 1)
        end = min(len(content), start + chance.choice((1, 3, 40, 400)))
        words = list(re.finditer(rb"[\w.]+", content))
        kind = chance.randrange(7)
        if kind < 3 and words:
            word = chance.choice(words[-40:] if kind == 0 else words)
            content = content[: word.start()] + chance.choice(ODD_VALUES) + content[word.end() :]
        elif kind == 3:
            content = content[:start] + content[end:]
        elif kind == 4:
            content = content[:end] + content[start:]
        elif kind == 5:
            content = content[:start] + bytes([chance.randrange(256)]) + content[start + 1 :]
        else:
            content = content[:start]
    return content


def outcomes(anchor, test, files):
    chance, seen = random.Random(8), set()
    for _ in range(ROUNDS):
        path = chance.choice(files)
        content = path.read_bytes()
        path.write_bytes(mutated(content, chance))
        try:
            results = compare_results(anchor, test, configuration="RA")
        except InputError:
            seen.add("error")
        else:
            seen.add("complete" if results.complete else "hole")
            # JSON turns NaN into null, so this also shows that no figure is NaN.
            assert msgspec.json.decode(msgspec.json.encode(results), type=Results) == results
            render(Document("", results_blocks(results, points=True)), "markdown")
        path.write_bytes(content)
    return seen


@pytest.mark.parametrize("exact_summary", [True, False])
def test_damaged_logs(experiment, exact_summary):
    experiment.run("anchor", qps=QPS[:2], frames=5, gop=2, period=2, decoding=1.0)
    for qp in QPS[:2]:
        for start in (0, 2):
            header = f"Input File : BQMall.yuv\nReal Format : 832x480\nFrame index : {start}\nQP : {qp}\n"
            coded = pictures("RA", qp, 3, start=start, gop=2, period=2)
            text = encoder_log(coded, header=header, exact_summary=exact_summary) + decoder_log(coded)
            write(experiment.test / f"BQMall_{qp}_seg{start // 2}.log", text)
    files = sorted(path for path in experiment.root.rglob("*") if path.is_file())
    assert outcomes(experiment.anchor, experiment.test, files) >= {"complete", "hole"}


def test_damaged_tables(tmp_path):
    for name, rate in (("anchor", "kbps"), ("test", "bpp")):
        rows = [f"sequence,class,qp,{rate},y,u,ms_ssim_db,enc_time,gpu_enc_time,frames,fps,w,h,parallel"]
        for sequence in ("BQMall", "PartyScene", "Mine"):
            for i, qp in enumerate(QPS):
                bits = 0.5 / 2**i * (1 if rate == "bpp" else 832 * 480 * 60 / 1000)
                rows.append(f"{sequence},C,{qp},{bits},{40.5 - i},{42 - i},{19 - i},7,2,600,60,832,480,no")
        write(tmp_path / f"{name}.csv", "\n".join(rows))
    files = [tmp_path / "anchor.csv", tmp_path / "test.csv"]
    assert outcomes(*files, files) == {"complete", "hole", "error"}


def test_damaged_json(tmp_path):
    def mutated(node, chance):
        if chance.random() < 0.03:
            return chance.choice([None, [], {}, "", "x", 0, -1, 1e308, True, [1], {"bpp": 1}, float("nan")])
        if isinstance(node, dict):
            return {key: mutated(item, chance) for key, item in node.items() if chance.random() > 0.02}
        return [mutated(item, chance) for item in node] if isinstance(node, list) else node

    outcomes = set()
    for seed in range(300):
        content = [dcvc(1), compressai(bpp=RATES, psnr=PSNR, vmaf=PSNR, qp=[37, 32, 27, 22])][seed % 2]
        write(tmp_path / "anchor.json", json.dumps(content))
        write(tmp_path / "test.json", json.dumps(mutated(content, random.Random(seed))))
        try:
            results = compare_results(tmp_path / "anchor.json", tmp_path / "test.json")
        except InputError:
            outcomes.add("refused")
        else:
            assert msgspec.json.decode(msgspec.json.encode(results), type=type(results)) == results
            outcomes.add(results.complete)
    assert outcomes == {"refused", True, False}
