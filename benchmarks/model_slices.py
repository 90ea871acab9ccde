"""Prints the model card's slices, through the engine and under the built-in policy.

    python -m benchmarks.model_slices CORPUS [--model FILE] [--split test] [--left-out]

CORPUS is a folder with train.tsv.gz, validation.tsv.gz and test.tsv.gz.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from verdictd.base.vocabulary import CLASSES
from verdictd.engine.deciding import Snapshot
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.model.parts import cut
from verdictd.policy.loader import load_policy
from verdictd.training.fit import fit
from verdictd.training.fitting.suffixes import choose_suffixes
from verdictd.training.inputs import dataset_of_file
from verdictd.training.judging import judge

SIGN_IN_AND_DOWNLOAD = [
    ("login.", "/common/oauth2/v2.0/authorize"),
    ("secure.", "/account/verify/signin.php"),
    ("accounts.", "/password/reset"),
    ("dl.", "/pub/win64/Setup_12.4.exe"),
    ("www.", "/download/android/latest.apk"),
]
SENSITIVE_WORDS = re.compile(
    r"sex|lgbt|lesbi|queer|(?<![a-z])(gay|rape)|gay(?![a-z])|arcigay|gambl|breast|abuse|cock|cunt"
)
#: Two maintainers of harmful lists, who between them cover every class, and four of good ones.
LEFT_OUT = re.compile("tweetfeed|shadowwhisperer|kagi|wof-venues|awesome|swot")


def read(folder, split):
    return dataset_of_file(folder / f"{split}.tsv.gz", lambda message: None)


def verdicts(model, data):
    """0 for ALLOW, 1 for WARN and 2 for BLOCK, by row."""
    return judge(Snapshot(load_policy(None).without_rules(), model), data).verdicts


def share_of_sites(data, refused):
    """A site counts once any of its rows is refused."""
    return len({site for site, hit in zip(data.sites, refused, strict=True) if hit}) / len(set(data.sites))


def headline(model, data):
    """For BLOCK, then for WARN or BLOCK: the share of good sites refused, and each class's recall."""
    found, good = verdicts(model, data), data.labels == 0
    return [
        (
            share_of_sites(data.take(good), found[good] >= level),
            [(found[data.labels == label] >= level).mean() for label in range(1, len(CLASSES))],
        )
        for level in (2, 1)
    ]


def moved(sites, places):
    """Each row's site under another sub-domain and path."""
    pairs = zip(sites.urls, sites.sites, places, strict=False)
    return replace(sites, urls=[url._replace(host=sub + site, path=path) for url, site, (sub, path) in pairs])


def popular_slices(train, held_out):
    """New hosts and paths are borrowed from held-out good sites, so that training has seen none in place."""
    random = np.random.default_rng(0)
    good = held_out.take(held_out.labels == 0)
    subs = [url.host.removesuffix(site) for url, site in zip(good.urls, good.sites, strict=True)]
    subs, paths = [sub for sub in subs if sub not in ("", "www.")], [u.path for u in good.urls if u.path]
    popular = train.take((train.ranks > 0) & (train.ranks <= 20_000))
    for name, rows in (("good", popular.labels == 0), ("adult and gambling", popular.labels > 0)):
        listed = popular.take(rows)
        sites = listed.take(np.unique(listed.sites, return_index=True)[1])
        new_subs, new_paths = (random.choice(np.array(some, object), len(sites)) for some in (subs, paths))
        yield f"Popular {name} sites, as listed", listed
        yield f"Popular {name} sites, new path", moved(sites, (("", path) for path in new_paths))
        yield f"Popular {name} sites, new host and path", moved(sites, zip(new_subs, new_paths, strict=True))
        pages = [moved(sites, [place] * len(sites)) for place in SIGN_IN_AND_DOWNLOAD]
        yield f"Popular {name} sites, sign-in and download pages", sites.joined(pages)


def unseen_slices(train, held_out):
    suffixes, good = choose_suffixes(train), held_out.labels == 0
    hosted = np.isin(cut(held_out.urls, suffixes.rows).suffixes, suffixes.hosting)
    worded = np.array([bool(SENSITIVE_WORDS.search(url.host)) for url in held_out.urls])
    listed = np.array([source.endswith(("sensitive", "sexed")) for source in held_out.sources])
    yield "Unseen good sites with a sensitive word in the host", held_out.take(good & worded)
    yield "Unseen good sites from lists of sensitive ones", held_out.take(good & listed)
    yield "Unseen good sites on free hosting", held_out.take(good & hosted)
    yield "Unseen harmful sites on free hosting", held_out.take(~good & hosted)


def print_left_out(train, validation):
    """Trains without some sources, and judges on their validation rows."""
    out = [np.array([bool(LEFT_OUT.search(name)) for name in data.sources]) for data in (train, validation)]
    kept = validation.take(~out[1])
    shared = set(kept.sites)
    unseen = validation.take(out[1] & np.array([site not in shared for site in validation.sites]))
    print_headline(f"Left-out sources {unseen.counts}", fit(train.take(~out[0]), kept), unseen)


def print_headline(name, model, data):
    for level, (refused, recalls) in zip(("BLOCK", "WARN or BLOCK"), headline(model, data), strict=True):
        each = " ".join(f"{recall:.3f}" for recall in recalls)
        print(f"{name}, {level}: {refused:.3%} of good sites, mean recall {np.mean(recalls):.3f} ({each})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED)
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    parser.add_argument(
        "--left-out", action="store_true", help="train without some sources, and judge on them"
    )
    arguments = parser.parse_args()
    train, held_out = read(arguments.corpus, "train"), read(arguments.corpus, arguments.split)
    if arguments.left_out:
        print_left_out(train, held_out)
        return
    model = load_model(arguments.model)
    print_headline(arguments.split, model, held_out)
    print("\n| Slice | URLs | BLOCK | WARN |\n|---|--:|--:|--:|")
    for name, data in (*popular_slices(train, held_out), *unseen_slices(train, held_out)):
        _, warned, blocked = np.bincount(verdicts(model, data), minlength=3)
        print(f"| {name} | {len(data):,} | {blocked:,} ({blocked / len(data):.3%}) | {warned:,} |")


if __name__ == "__main__":
    main()
