import pytest

from fixtures.results.build import QPS, decoder_log, encoder_log, pictures, write
from nncomplexity.ctc.results import compare_results
from nncomplexity.ctc.sequences import CLIPS


class Experiment:
    """An anchor folder and a test folder of constructed logs."""

    def __init__(self, root):
        self.root, self.anchor, self.test = root, root / "anchor", root / "test"

    def run(self, side, sequence="BQMall", configuration="RA", qps=QPS, *, log=None, **coding):
        """Writes one curve. `log` holds options of the encoder's log, and `decoding` adds the decoder's."""
        name = coding.pop("name", "{configuration}/{sequence}_QP{qp}.log")
        decoding = coding.pop("decoding", None)
        fps = CLIPS[sequence].fps if sequence in CLIPS else 30
        for qp in qps:
            coded = pictures(configuration, qp, **coding)
            path = self.root / side / name.format(configuration=configuration, sequence=sequence, qp=qp)
            write(path, encoder_log(coded, **{"fps": fps, **(log or {})}))
            if decoding:
                write(path.with_suffix(".dec"), decoder_log(coded, decoding))

    def both(self, *arguments, share=90, **options):
        self.run("anchor", *arguments, **options)
        self.run("test", *arguments, share=share, **options)

    def results(self, **options):
        return compare_results(self.anchor, self.test, **options)


@pytest.fixture
def experiment(tmp_path_factory):
    return Experiment(tmp_path_factory.mktemp("runs"))
