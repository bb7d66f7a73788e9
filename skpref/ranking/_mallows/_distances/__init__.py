"""The distances between rankings that a Mallows model can have."""

from skpref.ranking._mallows._distances._base import Distance
from skpref.ranking._mallows._distances._cayley import Cayley
from skpref.ranking._mallows._distances._footrule import Footrule
from skpref.ranking._mallows._distances._hamming import Hamming
from skpref.ranking._mallows._distances._kendall import Kendall
from skpref.ranking._mallows._distances._spearman import Spearman

DISTANCES: dict[str, type[Distance]] = {
    kind.name: kind for kind in (Kendall, Footrule, Spearman, Hamming, Cayley)
}
