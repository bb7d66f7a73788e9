"""Whether one of scikit-learn's tools is calling, which changes what y means.

``cross_val_predict`` (for probabilities), voting, stacking and bagging replace the
labels by 0, 1, 2, ... and do not say so. Wins and losses coded 1 and -1 then look just
like wins and draws coded 1 and 0, so only the caller tells them apart. If scikit-learn
renames the functions that are looked for, labels are read as they stand, and any that
`outcomes` lacks is refused.
"""

import sys
from collections.abc import Iterator
from types import FrameType

from sklearn.preprocessing import LabelEncoder

_SELECTION, _FUNCTION = "sklearn.model_selection", "_fit_and_predict"
_RENUMBERING = "predict_proba", "predict_log_proba", "decision_function"
_ENSEMBLES = "_fit_single_estimator", "_parallel_build_estimators"


def is_searched() -> bool:
    """Tell whether this fit is part of a cross-validation or search."""
    return any(_frames(_SELECTION))


def is_renumbered() -> bool:
    """Tell whether the labels of this fit have been replaced by numbers."""
    return _in_ensemble() or any(
        frame.f_code.co_name == _FUNCTION
        and frame.f_locals.get("method") in _RENUMBERING
        for frame in _frames(_SELECTION)
    )


def original_labels() -> list | None:
    """Return the labels that the numbers stand for, if ``cross_val_predict`` tells.

    It cannot in a worker, nor if the labels were already such numbers when it got them.
    """
    for frame in _frames(_SELECTION):
        if frame.f_code.co_name == "cross_val_predict":
            for encoder in frame.f_locals.values():
                if isinstance(encoder, LabelEncoder):
                    labels = encoder.classes_.tolist()
                    if labels != list(range(len(labels))):
                        return labels
    return None


def _in_ensemble() -> bool:
    return any(x.f_code.co_name in _ENSEMBLES for x in _frames("sklearn.ensemble"))


def _frames(module: str) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith(module):
            yield frame
        frame = frame.f_back
