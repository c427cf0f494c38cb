from tests.onnx_models import FIXTURES


def test_variants_are_compared_in_the_metric_that_their_results_have(cli, tmp_path):
    for name, share in (("anchor", 1), ("a", 0.9), ("b", 0.8)):
        rows = (f"{share * 2**step},{30 + 3 * step}" for step in range(4))
        (tmp_path / f"{name}.csv").write_text("\n".join(["bpp,psnr-rgb", *rows]))
        (tmp_path / f"{name}.toml").write_text(
            f"input = '64x64'\n[models.filter]\npath = '{FIXTURES / 'luma_filter.onnx'}'\n"
            f"[results]\nanchor = 'anchor.csv'\ntest = '{name}.csv'\nconfiguration = 'AI'\n"
        )
    shown = cli("compare", tmp_path / "a.toml", tmp_path / "b.toml").stdout
    assert all(words in shown for words in ("RGB-PSNR", "-10.00%", "-20.00%")) and "Y-PSNR" not in shown
