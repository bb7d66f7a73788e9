"""Cut raw strings into words, in any script."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer

from skpref._validation import check_flag

# On ASCII text this default is just what it says; on other text see `_whole_words`.
TOKEN_PATTERN = r"(?u)\b\w\w+\b"
# The same expression in another spelling, which is therefore taken literally.
LITERAL_PATTERN = r"\b\w\w+\b"
Analyzer = Callable[[str], list[str]]

# Invisible characters that stand inside Persian, Indic and Mongolian words.
_JOINERS = "\u200c\u200d\u180e"
# These count as marks, but only choose how an emoji is drawn.
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)
# English uses single letters of the scripts before this one, Latin and Greek, as signs.
_CYRILLIC = "\u0400"
# Scripts that put no space between words: Han, then Thai, Lao, Myanmar, Khmer and kana.
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U000323af]")
_UNSPACED = re.compile(
    f"{_HAN.pattern}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]"
)
# Counting a Han character as two, words in those scripts average about four characters.
_PHRASE_LENGTH = 7
# A text of up to this many words is short, and about this many texts are looked at.
_SHORT, _SAMPLE = 30, 500


def make_analyzer(lowercase: bool, stop_words: Any, token_pattern: str) -> Analyzer:
    """Check the tokenising parameters and return the function that they describe."""
    check_flag("lowercase", lowercase)
    if isinstance(stop_words, str):
        valid = stop_words == "english"
    else:
        valid = stop_words is None or isinstance(stop_words, Iterable)
    if not valid:
        raise ValueError(
            "stop_words must be 'english', a list of words or None; "
            f"got {stop_words!r}."
        )
    try:
        listed = not isinstance(stop_words, str | None)
        key = frozenset(stop_words) if listed else stop_words
        return _analyzer(lowercase, key, token_pattern)
    except (re.error, TypeError) as error:
        raise ValueError(
            f"token_pattern must be a regular expression, and stop_words must hold "
            f"strings; got {token_pattern!r} and {stop_words!r} ({error})."
        ) from error


@functools.lru_cache
def _analyzer(lowercase: bool, stop_words: Any, token_pattern: str) -> Analyzer:
    options = {"lowercase": lowercase, "stop_words": stop_words}
    if token_pattern != TOKEN_PATTERN:
        return CountVectorizer(token_pattern=token_pattern, **options).build_analyzer()
    if isinstance(stop_words, frozenset):
        words = [word for word in stop_words if isinstance(word, str)]
        options["stop_words"] = [unicodedata.normalize("NFC", word) for word in words]
    return CountVectorizer(tokenizer=_whole_words, **options).build_analyzer()


def _whole_words(text: str) -> list[str]:
    """Find words with their accents and vowel signs, which are not word characters."""
    if text.isascii():
        return re.findall(TOKEN_PATTERN, text)
    words = _marked_word().findall(unicodedata.normalize("NFC", text))
    return [word for word in words if len(word) > 1 or _stands_alone(word)]


@functools.cache
def _marked_word() -> re.Pattern:
    codes = [
        code
        for code in range(0x20000)  # Later planes hold no marks but selectors.
        if unicodedata.category(chr(code)) in ("Mn", "Mc")
        and code not in _VARIATION_SELECTORS
    ]
    runs = [list(run) for _, run in groupby(enumerate(codes), lambda p: p[1] - p[0])]
    part = r"\w" + "".join(f"{chr(run[0][1])}-{chr(run[-1][1])}" for run in runs)
    # Between two ASCII letters a joiner is only typography.
    joiner = rf"(?<![\x00-\x7f])[{_JOINERS}]"
    return re.compile(rf"\w[{part}]*(?:{joiner}[{part}]+)*")


def _stands_alone(letter: str) -> bool:
    return letter.isalpha() and unicodedata.normalize("NFKD", letter)[0] >= _CYRILLIC


def stopped_share(texts: list[str], every: Analyzer, kept: Analyzer) -> float:
    """Return the share of short texts' words that is not `kept`; 0 if most are long."""
    sample = texts[:: max(len(texts) // _SAMPLE, 1)]
    sizes = np.array([len(every(text[: 40 * _SHORT])) for text in sample])
    [short] = (sizes <= _SHORT).nonzero()
    if 2 * len(short) < len(sample) or not sizes[short].any():
        return 0.0
    return 1 - sum(len(kept(sample[i])) for i in short) / sizes[short].sum()


def unspaced_rows(texts: list) -> NDArray:
    """Return the texts that run their words together.

    A few among many texts of the same scripts that do have spaces are long words.
    """
    rows, n_spaced = [], 0
    for row, text in enumerate(texts):
        if isinstance(text, str) and not text.isascii() and _UNSPACED.search(text):
            length = len(_UNSPACED.findall(text)) + len(_HAN.findall(text))
            n_pieces = sum(bool(_UNSPACED.search(piece)) for piece in text.split())
            if length >= _PHRASE_LENGTH * n_pieces:
                rows.append(row)
            else:
                n_spaced += n_pieces > 1
    return np.array(rows if len(rows) >= n_spaced else [], dtype=np.int64)
