"""Join the pieces into which a model's tokeniser cuts words."""

import numpy as np
from numpy.typing import NDArray

# What tokenisers put around a text.
_MARKERS = {"[CLS]", "[SEP]", "[PAD]", "<s>", "</s>", "<pad>", "<bos>", "<eos>"}
# SentencePiece and byte-level BPE mark a word's first piece, and WordPiece its others.
_SPACE, _BYTE_SPACE, _GOES_ON = "\u2581", "\u0120", "##"
# Byte-level BPE writes the bytes that do not print as the characters from U+0100 on.
_UNPRINTED = [*range(33), *range(127, 161), 173]
_BYTES = {256 + place: byte for place, byte in enumerate(_UNPRINTED)}


def whole_words(tokens: list) -> tuple[list[str], NDArray]:
    """Join word pieces. Return the words, and each token's word or -1 for a marker."""
    pieces = [str(token) for token in tokens]
    mark = next((m for m in (_SPACE, _BYTE_SPACE) for p in pieces if p[:1] == m), None)
    words: list[str] = []
    owners = np.full(len(pieces), -1)
    for place, piece in enumerate(pieces):
        if piece in _MARKERS:
            continue
        goes_on = not piece.startswith(mark) if mark else piece.startswith(_GOES_ON)
        if not goes_on or place == 0 or owners[place - 1] < 0:
            words.append("")
        words[-1] += piece.removeprefix(mark or _GOES_ON)
        owners[place] = len(words) - 1
    if mark == _BYTE_SPACE:
        raw = (word.translate(_BYTES).encode("latin-1", "replace") for word in words)
        words = [word.decode("utf-8", "replace") for word in raw]
    return words, owners
