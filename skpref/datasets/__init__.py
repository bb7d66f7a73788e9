"""Readers, writers, downloads and the bundled sample."""

from skpref.datasets._banking77 import fetch_banking77
from skpref.datasets._bbcsport import fetch_bbcsport, load_bbcsport
from skpref.datasets._blt import read_blt
from skpref.datasets._choices import load_sample_survey
from skpref.datasets._contests import load_sample_contests
from skpref.datasets._long import best_worst_to_long, choices_to_long
from skpref.datasets._preflib import fetch_preflib, read_preflib
from skpref.datasets._preflib_writer import write_preflib
from skpref.datasets._sample import load_sample_ballots, load_sample_texts
from skpref.datasets._survey import read_rankings

__all__ = [
    "best_worst_to_long",
    "choices_to_long",
    "fetch_banking77",
    "fetch_bbcsport",
    "fetch_preflib",
    "load_bbcsport",
    "load_sample_ballots",
    "load_sample_contests",
    "load_sample_survey",
    "load_sample_texts",
    "read_blt",
    "read_preflib",
    "read_rankings",
    "write_preflib",
]
