"""Turn texts into token vectors with a model of sentence-transformers."""

import functools
import json
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_memory

from skpref.wmd._input._counts import Argument, Counts, count_tokens, text_rows
from skpref.wmd._input._vector_files import fingerprint_of

# Only this publisher's models go by name, so a mistyped path is never a download.
_HUB_PREFIX = "sentence-transformers/"
_lock = threading.Lock()  # A model's tokeniser must not be used by two threads.

# Texts for each call of the model, whose output holds padding until it is read.
_CHUNK = 1024
# A fitted estimator keeps this text's vectors, to notice that its model has changed.
_PROBE = "Where is my new card?"

# What tokenisers put around a text.
_MARKERS = {"[CLS]", "[SEP]", "[PAD]", "<s>", "</s>", "<pad>", "<bos>", "<eos>"}
# SentencePiece and byte-level BPE mark a word's first piece, and WordPiece its others.
_SPACE, _BYTE_SPACE, _GOES_ON = "\u2581", "\u0120", "##"
# Byte-level BPE writes the bytes that do not print as the characters from U+0100 on.
_UNPRINTED = [*range(33), *range(127, 161), 173]
_BYTES = {256 + place: byte for place, byte in enumerate(_UNPRINTED)}

# The names of a text's tokens, and their vectors.
Tokens = tuple[list, NDArray]


def is_sentence_model(embeddings: Any) -> bool:
    """Tell whether `embeddings` is such a model, or the name or folder of one."""
    if not isinstance(embeddings, str | os.PathLike):
        return hasattr(embeddings, "encode") and hasattr(embeddings, "tokenizer")
    path = os.path.expanduser(embeddings)
    if path.startswith(_HUB_PREFIX):
        return not os.path.isfile(path)
    return os.path.isfile(os.path.join(path, "modules.json"))


def embed(X: Any, embeddings: Any, argument: Argument, memory: Any) -> Counts:
    """Return the vectors of all the tokens of some texts. A blank text has none."""
    texts = text_rows(X, argument.name) or [None]
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(
                f"{argument.row(row)} is not a string, but embeddings is a "
                "SentenceTransformer, which does its own tokenising. Pass raw texts, "
                "with an empty one for a missing document."
            )
    distinct = [text for text in dict.fromkeys(texts) if text.strip()]
    with _lock:
        model, fingerprint = open_model(embeddings)
        # The weights of a model that the user holds may change at any time.
        name = None if model is embeddings else fingerprint or str(embeddings)
        encode = check_memory(name and memory).cache(_encode, ignore=["model"])
        *tokens, (_, probe) = encode(model, name, [*distinct, _PROBE])
    found = dict(zip(distinct, tokens, strict=True))
    names, vectors = zip(*(found.get(text, ([], [])) for text in texts), strict=True)
    unknown = getattr(model.tokenizer, "unk_token", None)
    counts = count_tokens(vectors, argument, names)
    return counts._replace(unknown_token=unknown, fingerprint=fingerprint, probe=probe)


def open_model(embeddings: Any) -> tuple[Any, str | None]:
    """Return the model, and its folder's fingerprint if it has a folder."""
    if not isinstance(embeddings, str | os.PathLike):
        return embeddings, None
    folder = Path(embeddings).expanduser().absolute()
    if not folder.exists():
        return _load(str(embeddings), None), None
    fingerprint = fingerprint_of(tuple(_model_files(folder)))
    return _load(str(folder), fingerprint), fingerprint


def _model_files(folder: Path) -> list[Path]:
    """List the files that say what a model computes, in its folder and its modules'.

    Its card, hidden files, training logs and checkpoints do not.
    """
    modules = json.loads((folder / "modules.json").read_bytes() or "[]")
    folders = {folder, *(folder / module["path"] for module in modules)}
    files = [file for place in folders for file in place.glob("[!.]*")]
    return sorted(file for file in files if file.is_file() and file.suffix != ".md")


@functools.lru_cache(maxsize=2)
def _load(name: str, fingerprint: str | None = None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            f"embeddings={name!r} needs the package sentence-transformers. Install "
            "it, or skpref's extra: pip install '.[transformers]' in skpref's folder."
        ) from error
    return SentenceTransformer(name)


def _encode(model: Any, name: str | None, texts: list[str]) -> list[Tokens]:
    """Return each text's tokens. The `name` stands for the model in a cache's key.

    A text that the model would cut is halved. A model can be told in several ways where
    to cut, so the limit is found by trial: the longest text has reached it if more
    words at its end bring no more tokens.
    """
    if not texts:
        return []
    results = _run(model, texts)
    sizes = np.array([len(names) for names, _ in results])
    longest = texts[sizes.argmax()]
    [(more, _)] = _run(model, [f"{longest} {longest} a"])
    cut = np.flatnonzero(sizes >= max(len(more), 1))
    if default_prompt(model):
        results = without_prompt(model, results)
    parts = _encode(model, name, [half for i in cut for half in _halves(texts[i])])
    for i, first, second in zip(cut, parts[::2], parts[1::2], strict=True):
        results[i] = first[0] + second[0], np.concatenate([first[1], second[1]])
    return results


def default_prompt(model: Any) -> str | None:
    """Return what the model puts before every text."""
    prompts = getattr(model, "prompts", None) or {}
    return prompts.get(getattr(model, "default_prompt_name", None))


def _run(model: Any, texts: list[str], **options: Any) -> list[Tokens]:
    results: list[Tokens] = []
    for start in range(0, len(texts), _CHUNK):
        chunk = texts[start : start + _CHUNK]
        outputs = model.encode(
            chunk, output_value=None, show_progress_bar=False, **options
        )
        if len(chunk) > 1 and outputs[0].get("attention_mask") is None:
            # Nothing says where padding or another text begins, so each goes alone.
            results += [_run(model, [text], **options)[0] for text in chunk]
        else:
            results += [_tokens_of(output, model.tokenizer) for output in outputs]
    return results


def without_prompt(model: Any, results: list[Tokens]) -> list[Tokens]:
    """Drop the prompt's tokens, which follow the markers that open every text."""
    [(prompted, _)], [(bare, _)] = _run(model, [""]), _run(model, [""], prompt="")
    first = _n_common(prompted, bare)
    prompt, kept = prompted[first : first + len(prompted) - len(bare)], []
    if len(prompted) <= len(bare):  # The model has masked its prompt itself.
        return results
    for names, vectors in results:
        end = first + _n_common(names[first:], prompt)
        rest = np.delete(vectors, slice(first, end), axis=0)
        kept.append((names[:first] + names[end:], rest))
    return kept


def _n_common(a: list, b: list) -> int:
    """Return the number of tokens with which both begin."""
    pairs = list(zip(a, b, strict=False))
    return next((i for i, (x, y) in enumerate(pairs) if x != y), len(pairs))


def _tokens_of(output: Any, tokenizer: Any) -> Tokens:
    if output.get("token_embeddings") is None or "input_ids" not in output:
        raise ValueError(
            "The model in embeddings gives no token vectors. Use one that is built on "
            "a transformer, such as sentence-transformers/all-MiniLM-L6-v2."
        )
    vectors, ids = output["token_embeddings"], np.array(output["input_ids"].tolist())
    if hasattr(vectors, "cpu"):
        vectors = vectors.cpu().float().numpy()
    if output.get("attention_mask") is not None:
        real = np.array(output["attention_mask"].tolist()) != 0
    else:
        real = ids != getattr(tokenizer, "pad_token_id", None)
    return _names(ids[real].tolist(), tokenizer), vectors[real]


def _names(ids: list[int], tokenizer: Any) -> list:
    if hasattr(tokenizer, "convert_ids_to_tokens"):
        return list(tokenizer.convert_ids_to_tokens(ids))
    if hasattr(tokenizer, "tokenizer"):  # A WordEmbeddings module wraps the real one.
        return _names(ids, tokenizer.tokenizer)
    words = tokenizer.get_vocab()
    return [words[i] for i in ids]


def _halves(text: str) -> tuple[str, str]:
    """Cut near the middle: after a sentence if possible, or else between words."""
    if len(text) < 2:
        raise ValueError(
            "The model in embeddings has no room for even one character. Raise its "
            "max_seq_length, or shorten its prompt."
        )
    middle = len(text) // 2
    for mark in "\n", ". ", " ":
        if (place := text.rfind(mark, middle * 2 // 3, middle * 4 // 3)) > 0:
            return text[: place + 1], text[place + 1 :]
    return text[:middle], text[middle:]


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
