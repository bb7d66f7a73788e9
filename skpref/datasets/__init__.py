"""Readers, writers, downloads and the bundled sample."""

from skpref.datasets._blt import read_blt, write_blt
from skpref.datasets._loaders import (
    fetch_banking77,
    fetch_bbcsport,
    load_bbcsport,
    load_sample_ballots,
    load_sample_contests,
    load_sample_survey,
    load_sample_texts,
)
from skpref.datasets._preflib import fetch_preflib, read_preflib, write_preflib
from skpref.datasets._profiles import (
    from_pref_voting,
    from_votekit,
    to_pref_voting,
    to_votekit,
)
from skpref.datasets._rankings import read_rankings
from skpref.datasets._reshape import best_worst_to_long, choices_to_long

__all__ = [
    "best_worst_to_long",
    "choices_to_long",
    "fetch_banking77",
    "fetch_bbcsport",
    "fetch_preflib",
    "from_pref_voting",
    "from_votekit",
    "load_bbcsport",
    "load_sample_ballots",
    "load_sample_contests",
    "load_sample_survey",
    "load_sample_texts",
    "read_blt",
    "read_preflib",
    "read_rankings",
    "to_pref_voting",
    "to_votekit",
    "write_blt",
    "write_preflib",
]
