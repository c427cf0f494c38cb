import pytest

from nncomplexity.views.wording import for_readers, said_once, with_ranges


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("The output divides (see --per).", "The output divides."),
        ("It is padded. Give --pad-to 64. That is charged.", "It is padded. That is charged."),
        ("Stored sparse. --sparse charges less.", "Stored sparse."),
        ("No point in /home/a b/logs/x.log: cut short.", "No point in x.log: cut short."),
        ("See 'C:\\Users\\a\\x.csv' and \\\\host\\share\\y.csv.", "See 'x.csv' and y.csv."),
        ("Both /tmp/a/x.log and /tmp/b/y.log are empty.", "Both x.log and y.log are empty."),
    ],
)
def test_options_and_folders_are_taken_out(text, left):
    assert for_readers(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "17 kMAC/pixel, or 1/2 of it (4:2:0).",
        "RA/BQSquare_QP22.log is cut.",
        "QP 22--42, a / b / c.",
        "-1.5%.",
    ],
)
def test_other_text_stays(text):
    assert for_readers(text) == text


def test_a_sentence_names_its_models_unless_all_have_it():
    assert said_once({"a": ["X.", "Y."], "b": ["X.", "Y.", ""], "c": ["X.", "X."]}) == ["X.", "a, b: Y."]


def test_only_texts_that_differ_in_numbers_alone_get_ranges():
    texts = {"a": "9 layers, 9×9.", "b": "1,200 layers, 11×11.", "c": "10 layers, 9×11.", "d": "9 rows, 9×9."}
    assert with_ranges(texts, len) == {
        **dict.fromkeys("abc", "9 to 1,200 layers, 9×9 to 11×11."),
        "d": texts["d"],
    }


def test_sizes_without_a_greatest_are_listed():
    assert with_ranges({"a": "3×9.", "b": "9×3."}, len)["a"] == "3×9 or 9×3."
