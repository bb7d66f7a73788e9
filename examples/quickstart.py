"""Classify texts, fit ballots and rank a league, on the bundled made-up samples."""

import argparse

from sklearn.model_selection import cross_val_score

from skpref import (
    BradleyTerryClassifier,
    MallowsEstimator,
    PlackettLuceEstimator,
    WMDKNeighborsClassifier,
)
from skpref.datasets import (
    load_bbcsport,
    load_sample_ballots,
    load_sample_contests,
    load_sample_texts,
    read_preflib,
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--corpus", help="a zip or folder with one folder per class")
parser.add_argument("--ballots", help="a PrefLib file")
parser.add_argument("--unranked", choices=["auto", "last", "unknown"], default="auto")
args = parser.parse_args()

print("Documents", flush=True)
texts = load_bbcsport(args.corpus) if args.corpus else load_sample_texts()
classifier = WMDKNeighborsClassifier()
accuracy = cross_val_score(classifier, texts.data, texts.target).mean()
print(f"  accuracy on {len(texts.data)} texts: {accuracy:.2f}")
query = "Stir the sugar into the batter"
label = classifier.fit(texts.data, texts.target).predict([query])[0]
print(f"  {query!r} is about {texts.target_names[label]}")

print("\nRankings", flush=True)
if args.ballots:
    X, unranked = read_preflib(args.ballots, as_frame=True).data, args.unranked
else:
    X, unranked = load_sample_ballots(as_frame=True).data, "last"
mallows = MallowsEstimator(unranked=unranked, random_state=0).fit(X)
luce = PlackettLuceEstimator(unranked=unranked, random_state=0).fit(X)
print(luce.summary().round(3).to_string())
print(f"\nLog-likelihood per ballot: Mallows {mallows.score(X):.3f}", end=", ")
print(f"Plackett-Luce {luce.score(X):.3f}")
print("\nThree generated ballots:")
print(luce.sample(3, random_state=0).to_string(na_rep="", float_format="%d"))

print("\nA leaderboard", flush=True)
league = load_sample_contests()
board = BradleyTerryClassifier(outcomes=league.outcomes, advantage=True, random_state=0)
table = board.fit(league.data, league.target).summary(scale="elo")
print(table.to_string(float_format="%.0f"))
