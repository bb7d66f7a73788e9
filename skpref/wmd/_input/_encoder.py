"""Get all of a text's tokens, and no others, from a sentence model."""

from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

# Texts for each call of the model, whose output holds padding until it is read.
_CHUNK = 1024
_encoders: WeakKeyDictionary[Any, "Encoder"] = WeakKeyDictionary()

# The names of a text's tokens, and their vectors.
Tokens = tuple[list, NDArray]


def encoder_of(model: Any, keep_prompt: bool) -> "Encoder":
    """Return the model's encoder, which is a new one if its settings have changed."""
    modules = model.children() if hasattr(model, "children") else ()
    prompts = getattr(model, "prompts", None) or {}
    prompt = prompts.get(getattr(model, "default_prompt_name", None))
    settings = [keep_prompt, prompt, id(model.tokenizer)] + [
        repr(getattr(part, name, None))
        for part in (model, *modules)
        for name in ("max_seq_length", "processing_kwargs", "do_lower_case")
    ]
    fresh = Encoder(settings, bool(prompt) and not keep_prompt)
    if not isinstance(model, Hashable):
        return fresh
    if model not in _encoders or _encoders[model].settings != settings:
        _encoders[model] = fresh
    return _encoders[model]


class Encoder:
    """What is known of a model under some settings.

    A model can be told in several ways where to cut a text, so the limit is found by
    trial: a text was cut if more words at its end bring no more tokens.
    """

    def __init__(self, settings: list, drops_prompt: bool) -> None:
        self.settings, self._drops_prompt = settings, drops_prompt
        self._most_tokens = 0  # That the model has been seen to give.
        self._is_limit = False  # Whether it has been seen to give no more.

    def encode(self, model: Any, texts: list[str]) -> list[Tokens]:
        """Return each text's tokens, halving the texts that the model would cut."""
        if not texts:
            return []
        results = _run(model, texts)
        sizes = [len(names) for names, _ in results]
        if max(sizes) >= self._most_tokens and not self._is_limit:
            text = texts[np.argmax(sizes)]
            self._most_tokens = len(_run(model, [f"{text} {text}"])[0][0])
            self._is_limit = 0 < self._most_tokens <= max(sizes)
        if self._drops_prompt:
            results = _without_prompt(model, results)
        limit = self._most_tokens if self._is_limit else np.inf
        full = [i for i, size in enumerate(sizes) if size >= limit]
        parts = self.encode(model, [half for i in full for half in _halves(texts[i])])
        for i, first, second in zip(full, parts[::2], parts[1::2], strict=True):
            results[i] = first[0] + second[0], np.concatenate([first[1], second[1]])
        return results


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


def _without_prompt(model: Any, results: list[Tokens]) -> list[Tokens]:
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
