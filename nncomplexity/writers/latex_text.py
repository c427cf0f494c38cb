"""Any text as ASCII that pdflatex sets as text."""

# ruff: noqa: RUF001 (the tables are about these very characters)

import re
import unicodedata
from functools import cache

from nncomplexity.writers.layout import clean


def _pairs(characters: str, names: str, form: str) -> dict[str, str]:
    return {character: form % name for character, name in zip(characters, names.split(), strict=True)}


SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After the \\ that ends a row, these would be its arguments.
    **{character: f"{{{character}}}" for character in "[]*"},
    **_pairs(
        "\\~^<>|\"'`–—‘’“”…•·°§¶©®€£¥†‡¡¿µ«»½¼¾",
        "backslash asciitilde asciicircum less greater bar quotedbl quotesingle asciigrave endash emdash "
        "quoteleft quoteright quotedblleft quotedblright ellipsis bullet periodcentered degree section "
        "paragraph copyright registered euro sterling yen dagger daggerdbl exclamdown "
        "questiondown mu quotedblleft quotedblright onehalf onequarter threequarters",
        "\\text%s{}",
    ),
    **_pairs("ßæÆœŒøØłŁıðÐþÞđĐ", "ss ae AE oe OE o O l L i dh DH th TH dj DJ", "\\%s{}"),
    **_pairs(
        "×÷±≥≤≠≈∞→←↔↑↓⇒∑∏√∈∂∇⌈⌉⌊⌋⊕⊗⊙‖ℓ∼⋅∗",
        "times div pm geq leq neq approx infty rightarrow leftarrow leftrightarrow uparrow downarrow "
        "Rightarrow Sigma Pi surd in partial nabla lceil rceil lfloor rfloor oplus otimes odot Vert ell "
        "sim cdot ast",
        "$\\%s$",
    ),
    **_pairs(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
        "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
        "$\\%s$",
    ),
    "−": "$-$",
    "\xa0": "~",
    "\n": "\\leavevmode\\newline{}",
}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327\u0328",
        "`'^~=u.\"rHvdck",
        strict=True,
    )
)
BREAK = "\ufffe"
"""Stands for a place to break a word. `clean` leaves none in the text."""
LONG_WORD = re.compile(r"\S{13,}")
PLACE_TO_BREAK = re.compile(r"[/_]+(?=.)|[.,=-](?=[^\W\d])|[^/_]{14}(?=[^\d,.].)|[^/_]{24}")
SPECIAL = re.compile(r"[^A-Za-z0-9 .,:;!?()/+=@-]|-(?=-)|,(?=,)")
LONGEST_LINE = 5000
"""TeX reads a whole line of its source into a buffer of fixed size."""


def escape(text: object, breakable: bool = True) -> str:
    """With `breakable`, a long word such as a layer's path may wrap."""
    line = unicodedata.normalize("NFC", clean(text))
    if breakable:
        line = LONG_WORD.sub(lambda word: PLACE_TO_BREAK.sub(f"\\g<0>{BREAK}", word[0]), line)
    source = SPECIAL.sub(lambda match: _character(match[0]), line)
    if len(source) > LONGEST_LINE:
        return re.sub(" +", "\n", source).replace("{}", "{}%\n").replace("%\n\n", "\n")
    return source


@cache
def _character(character: str) -> str:
    if character == BREAK:
        return "\\allowbreak{}"
    if character in "-,":  # Two of them would be a dash or a quotation mark.
        return f"{character}{{\\kern0pt}}"
    if character in SYMBOLS:
        return SYMBOLS[character]
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and all(mark in ACCENTS for mark in marks):
        for mark in marks:
            base = f"\\{ACCENTS[mark]}{{{base}}}"
        return base
    plain = unicodedata.normalize("NFKC", character)
    if plain != character:
        kind = unicodedata.decomposition(character).partition(" ")[0]
        command = {"<super>": "\\textsuperscript", "<sub>": "\\textsubscript"}.get(kind, "")
        return f"{command}{{{escape(plain, breakable=False)}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}\\allowbreak{{}}"
