"""Prints the model card's slices, through the engine and under the built-in policy.

    python -m benchmarks.model_slices CORPUS [--model FILE] [--split test] [--left-out]

CORPUS is a folder with train.tsv.gz, validation.tsv.gz and test.tsv.gz.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from verdictd.engine.deciding import Snapshot
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.model.network import keys_of
from verdictd.policy.loader import load_policy
from verdictd.training.fit import fit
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
#: The corpus's learners put their projects on these hosts.
FREE_HOSTING = re.compile(r".*\.(github\.io|(netlify|vercel|web)\.app|pages\.dev|(herokuapp|onrender)\.com)$")


def read(folder, split):
    data = dataset_of_file(folder / f"{split}.tsv.gz", lambda message: None)
    return data.take([url.address is None for url in data.urls])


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
            [(found[data.labels == label] >= level).mean() for label in range(1, len(data.classes))],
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


def hosting_slices(held_out):
    """Returns learners' projects outside github.io, and phishing on the hosts that learners use."""
    learners = [
        source.startswith("benign__tenants") and not url.host.endswith(".github.io")
        for source, url in zip(held_out.sources, held_out.urls, strict=True)
    ]
    hosted = np.array([bool(FREE_HOSTING.match(url.host)) for url in held_out.urls])
    return held_out.take(learners), held_out.take(hosted & (held_out.labels == 1))


def unseen_slices(held_out):
    good, (learners, phishing) = held_out.labels == 0, hosting_slices(held_out)
    worded = np.array([bool(SENSITIVE_WORDS.search(url.host)) for url in held_out.urls])
    listed = np.array([source.endswith(("sensitive", "sexed")) for source in held_out.sources])
    yield "Unseen good sites with a sensitive word in the host", held_out.take(good & worded)
    yield "Unseen good sites from lists of sensitive ones", held_out.take(good & listed)
    yield "Unseen learners' projects on free hosting, outside github.io", learners
    yield "Unseen phishing on free hosting", phishing


def print_left_out(train, validation, held_out):
    """Trains without some sources and a tenth of the model-labelled sites, and judges on those."""

    def is_left_out(data):
        return np.array([bool(LEFT_OUT.search(name)) for name in data.sources])

    tenth = train.is_model_labelled & (keys_of(train.sites) % 10 == 0)
    model = fit(train.take(~is_left_out(train) & ~tenth), validation.take(~is_left_out(validation)))
    shared = set(held_out.take(~is_left_out(held_out)).sites)
    unseen = held_out.take(is_left_out(held_out) & np.array([site not in shared for site in held_out.sites]))
    print_headline(f"Left-out sources {unseen.counts}", model, unseen)
    print_slices(
        model, [("Left-out popular adult and gambling sites", train.take(tenth & (train.labels > 0)))]
    )


def print_slices(model, slices):
    print("\n| Slice | URLs | BLOCK | WARN |\n|---|--:|--:|--:|")
    for name, data in slices:
        _, warned, blocked = np.bincount(verdicts(model, data), minlength=3)
        print(f"| {name} | {len(data):,} | {blocked:,} ({blocked / len(data):.3%}) | {warned:,} |")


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
        print_left_out(train, read(arguments.corpus, "validation"), held_out)
        return
    model = load_model(arguments.model)
    print_headline(arguments.split, model, held_out)
    print_slices(model, (*popular_slices(train, held_out), *unseen_slices(held_out)))


if __name__ == "__main__":
    main()
