"""Turn texts into token vectors with a model of sentence-transformers."""

import functools
import hashlib
import json
import os
import threading
import zlib
from pathlib import Path
from typing import Any

from skpref.wmd._input._counts import Argument, Counts, text_rows
from skpref.wmd._input._encoder import Tokens, encoder_of
from skpref.wmd._input._tokens import count_tokens
from skpref.wmd._input._vector_files import fingerprint_of
from skpref.wmd._memo import Memo

# Only this publisher's models go by name, so a mistyped path is never a download.
_HUB_PREFIX = "sentence-transformers/"
_lock = threading.Lock()  # A model's tokeniser must not be used by two threads.
_embedded = Memo(1 / 2)


def is_sentence_model(embeddings: Any) -> bool:
    """Tell whether `embeddings` is such a model, or the name or folder of one."""
    if not isinstance(embeddings, str | os.PathLike):
        return hasattr(embeddings, "encode") and hasattr(embeddings, "tokenizer")
    path = os.path.expanduser(embeddings)
    if path.startswith(_HUB_PREFIX):
        return not os.path.isfile(path)
    return os.path.isfile(os.path.join(path, "modules.json"))


def embed(X: Any, embeddings: Any, argument: Argument, keep_prompt: bool) -> Counts:
    """Return the vectors of all the tokens of some texts. A blank text has none."""
    texts = text_rows(X, argument.name) or [None]
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(
                f"{argument.row(row)} is not a string, but embeddings is a "
                "SentenceTransformer, which does its own tokenising. Pass raw texts, "
                "with an empty one for a missing document."
            )
    with _lock:
        model, fingerprint = _open(embeddings)
        distinct = [text for text in dict.fromkeys(texts) if text.strip()]
        found = _recall(model, distinct, keep_prompt, embeddings is model)
    names, vectors = zip(*(found.get(text, ([], [])) for text in texts), strict=True)
    unknown = getattr(model.tokenizer, "unk_token", None)
    counts = count_tokens(vectors, argument, names)
    return counts._replace(unknown_token=unknown, fingerprint=fingerprint)


def _open(embeddings: Any) -> tuple[Any, str | None]:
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


def _recall(
    model: Any, texts: list[str], keep_prompt: bool, is_shared: bool
) -> dict[str, Tokens]:
    """Embed the texts that this model, as it is now, has not embedded lately.

    If the user holds the model too, its weights may have changed. Checking them costs
    about as much as embedding one text, so a single text is not remembered.
    """
    encoder = encoder_of(model, keep_prompt)
    if len(texts) < 2:
        return dict(zip(texts, encoder.encode(model, texts), strict=True))
    state = encoder, _checksum(model) if is_shared else None
    keys = {text: (state, _digest(text)) for text in texts}
    found = {text: _embedded.get(key) for text, key in keys.items()}
    new = [text for text, tokens in found.items() if tokens is None]
    for text, tokens in zip(new, encoder.encode(model, new), strict=True):
        found[text] = tokens
        _embedded.put(keys[text], tokens)
    return found


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()


def _checksum(model: Any) -> int:
    """Return a number that changes with any of a torch model's weights."""
    checksum = 0
    for tensor in model.state_dict().values() if hasattr(model, "state_dict") else ():
        if hasattr(tensor, "detach"):
            values = tensor.detach().cpu()
            values = values.dequantize() if values.is_quantized else values.float()
            checksum = zlib.crc32(values.contiguous().numpy(), checksum)
    return checksum
