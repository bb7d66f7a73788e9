"""Small made-up data that ship with skpref, for examples that need no download."""

from pathlib import Path

from sklearn.utils import Bunch

from skpref.datasets._bbcsport import labelled_texts
from skpref.datasets._preflib import read_preflib

_FOLDER = Path(__file__).parent / "sample"


def load_sample_texts() -> Bunch:
    """Load 45 short texts on astronomy, baking and sailing.

    The texts and their labels are model-written. They show the API, and say nothing
    about accuracy on real documents.

    Returns
    -------
    Bunch
        ``data``, ``target`` and ``target_names``, as from :func:`load_bbcsport`.
    """
    lines = (_FOLDER / "texts.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return labelled_texts([text for _, text in rows], [label for label, _ in rows])


def load_sample_ballots(
    *, aggregate: bool = False, as_frame: bool = False, shuffle: bool = True
) -> Bunch:
    """Load 600 simulated ballots on six fruits, in which unranked means last.

    They were drawn from a Plackett-Luce model with the weights 0.18, 0.08, 0.26, 0.04,
    0.32 and 0.12, and each was cut to a length from 1 to 6, chosen uniformly.

    Parameters
    ----------
    aggregate, as_frame, shuffle : bool
        As in :func:`read_preflib`.

    Returns
    -------
    Bunch
        As from :func:`read_preflib`.
    """
    return read_preflib(
        _FOLDER / "fruit.soi", aggregate=aggregate, as_frame=as_frame, shuffle=shuffle
    )
