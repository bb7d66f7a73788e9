"""Cut raw strings into words, in any script, and say which words are of what kind."""

import functools
import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby, pairwise
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from skpref._validation import check_flag

Analyzer = Callable[[str], list[str]]

# scikit-learn's pattern. It is read for what it means, words of two or more letters:
# taken literally, it would cut a word at each vowel sign. Any other is taken literally.
_TWO_LETTERS = r"(?u)\b\w\w+\b"
# English uses single letters of the scripts before this one, Latin and Greek, as signs.
_CYRILLIC = "\u0400"
# Invisible characters that stand inside Persian, Indic and Mongolian words.
_JOINERS = "\u200c\u200d\u180e"
# These count as marks, but only choose how an emoji is drawn.
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)
# Those and the soft hyphen, as a table with which `str.translate` deletes them.
_TYPOGRAPHY = dict.fromkeys([*_VARIATION_SELECTORS, 0xAD])
# Scripts that put no space between words: Han, Thai, Lao, Myanmar, Khmer and kana.
_UNSPACED = (
    "\u3400-\u9fff\U00020000-\U000323af\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    "\u3040-\u30ff"
)
# The emoji that Unicode does not class as symbols, and the blocks that new ones fill.
_OTHER_EMOJI = (
    "\u203c\u2049\u2194\u25fb-\u25fe\u2934\u2935\u3030\u303d\U0001f000-\U0001faff"
)

_NEGATIONS = frozenset(
    ["no", "not", "nor", "never", "none", "nothing", "nobody", "noone", "nowhere"]
) | {"neither", "without", "cannot", "cant"}
# The ends of "it's" and "I've" are function words too. That of "isn't" is a negation.
FUNCTION_WORDS = (ENGLISH_STOP_WORDS - _NEGATIONS) | {"d", "ll", "m", "re", "s", "ve"}
# The papers' stop list drops single characters too, as scikit-learn's pattern does.
_ENGLISH = ENGLISH_STOP_WORDS.union(string.ascii_letters, string.digits, "_")


def is_sign(word: str) -> bool:
    """Tell a letter, number, emoji or negation, for which no other word can stand."""
    has_letters = any(map(str.isalpha, word))
    return len(word) == 1 or not has_letters or word.lower() in _NEGATIONS


def emoji_in(text: str) -> list[str]:
    """Return the emoji and other pictures of a text."""
    return re.findall(_emoji(), text.translate(_TYPOGRAPHY))


def other_spellings(word: str) -> list[str]:
    """Return the forms under which given vectors may list a lower-case word."""
    decomposed = unicodedata.normalize("NFD", word)
    return [decomposed, word.casefold(), word.replace("ss", "ß"), f"{word}\ufe0f"]


def make_analyzer(
    lowercase: bool, stop_words: Any, token_pattern: str, pretrained: bool
) -> Analyzer:
    """Check the tokenising parameters and return the function that they describe.

    Words that are to be looked up in `pretrained` vectors keep their own spelling.
    """
    check_flag("lowercase", lowercase)
    listed = () if stop_words is None else stop_words
    if isinstance(stop_words, str):
        english = _ENGLISH if token_pattern == "auto" else ENGLISH_STOP_WORDS
        listed = {"auto": (), "english": english}.get(stop_words)
    if not isinstance(listed, Iterable):
        raise ValueError(
            "stop_words must be 'auto', 'english', a list of words or None; "
            f"got {stop_words!r}."
        )
    try:
        return _analyzer(lowercase, frozenset(listed), token_pattern, pretrained)
    except (re.error, TypeError) as error:
        raise ValueError(
            "token_pattern must be 'auto' or a regular expression, and stop_words must "
            f"hold strings; got {token_pattern!r} ({error})."
        ) from error


@functools.lru_cache
def _analyzer(
    lowercase: bool, stop_words: frozenset, token_pattern: str, pretrained: bool
) -> Analyzer:
    options = {"lowercase": lowercase, "token_pattern": token_pattern}
    if token_pattern == _TWO_LETTERS:
        options["tokenizer"] = _longer_words
        stop_words = frozenset(unicodedata.normalize("NFC", str(w)) for w in stop_words)
    if token_pattern != "auto":
        vectorizer = CountVectorizer(stop_words=list(stop_words) or None, **options)
        return vectorizer.build_analyzer()
    dropped = {_normalized(str(word), lowercase, pretrained) for word in stop_words}

    def analyze(text: str) -> list[str]:
        words = _all_words(_normalized(text, lowercase, pretrained), pretrained)
        return [word for word in words if word not in dropped] if dropped else words

    return analyze


def _normalized(text: str, lowercase: bool, pretrained: bool) -> str:
    """Write alike what differs only in case, or in how its accents are encoded."""
    if text.isascii():
        return text.lower() if lowercase else text
    text = unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY))
    if not lowercase:
        return text
    if not pretrained:  # Folding makes "ss" of "ß", but takes Greek's final sigma away.
        text = re.sub("(?<=\\w)\u03c3\\b", "\u03c2", text.casefold())
    # Python lowers the Turkish "İ" to an "i" with a second dot.
    return unicodedata.normalize("NFC", text.lower().replace("i\u0307", "i"))


def _all_words(text: str, pretrained: bool) -> list[str]:
    """Find the words of any length, and the emoji."""
    if text.isascii():
        return re.findall(r"\w+", text)
    words = re.findall(f"{_emoji()}|{_word()}", text)
    if pretrained or not re.search(f"[{_UNSPACED}]", text):
        return words
    return [part for word in words for part in _segments(word)]


def _segments(word: str) -> list[str]:
    """Cut a stretch of a script without spaces into overlapping pairs of characters.

    That is how search engines read such text, and it needs no dictionary.
    """
    parts: list[str] = []
    for place, stretch in enumerate(re.split(f"([{_UNSPACED}]+)", word)):
        characters = re.findall(f".[{_characters('Mn', 'Mc')}]*", stretch)
        if place % 2 and len(characters) > 2:
            parts += map("".join, pairwise(characters))
        elif stretch:
            parts.append(stretch)
    return parts


def _longer_words(text: str) -> list[str]:
    """Find the words of two or more letters, or of one if its script has such words."""
    if text.isascii():
        return re.findall(_TWO_LETTERS, text)
    return [
        word
        for word in re.findall(_word(), unicodedata.normalize("NFC", text))
        if len(word) > 1
        or (word.isalpha() and unicodedata.normalize("NFKD", word)[0] >= _CYRILLIC)
    ]


def _word() -> str:
    """Return the pattern of a word with its accents and vowel signs."""
    part = rf"\w{_characters('Mn', 'Mc')}"
    # Between two ASCII letters a joiner is only typography.
    return rf"\w[{part}]*(?:(?<![\x00-\x7f])[{_JOINERS}][{part}]+)*"


def _emoji() -> str:
    """Return the pattern of a flag, a keycap, or pictures that are joined into one."""
    modifiers = "[\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*"  # Skin tones, regions.
    picture = f"[{_characters('So')}{_OTHER_EMOJI}]{modifiers}"
    return f"[\U0001f1e6-\U0001f1ff]{{2}}|[0-9#*]\u20e3|{picture}(?:\u200d{picture})*"


@functools.cache
def _characters(*categories: str) -> str:
    """Return the ranges of these Unicode categories, which `re` has no names for."""
    codes = [
        code
        for code in range(0x20000)  # Later planes hold no symbols and no marks.
        if unicodedata.category(chr(code)) in categories
        and code not in _VARIATION_SELECTORS
    ]
    runs = [list(run) for _, run in groupby(enumerate(codes), lambda p: p[1] - p[0])]
    return "".join(f"{chr(run[0][1])}-{chr(run[-1][1])}" for run in runs)
