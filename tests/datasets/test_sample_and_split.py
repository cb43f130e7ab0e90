from collections import Counter

from helpers import capvar
from hypothesis import given, settings
from hypothesis import strategies as st

import capvar_cli

RECORDS = [
    {"image": image, "article": image // 2, "lang": lang, "text": f"{lang} {n}"}
    for image in range(100)
    for lang, count in (("en", 4), ("de", 2), ("ja", 1))
    for n in range(count)
]


def tally(records, field):
    return Counter(record[field] for record in records)


def test_a_balanced_sample():
    records = capvar(
        "sample", "--images", 30, "--per-image", 2, "--balance", "lang", stdin=RECORDS
    ).records
    assert set(tally(records, "image").values()) == {2} and len(records) == 60
    assert tally(records, "lang") == {"en": 20, "de": 20, "ja": 20}
    assert set(
        tally(capvar("sample", "--balance", "lang", stdin=RECORDS).records, "lang").values()
    ) == {100}
    assert "--images N" in capvar("sample", status=2).stderr


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 50))
def test_a_sample_ignores_order_and_grows_by_adding(seed, count):
    def drawn(records, images):
        return capvar_cli.sample(records, images=images, per_image=3, seed=seed)

    small = drawn(RECORDS, count)
    assert drawn(RECORDS[::-1], count) == small[::-1]
    assert tally(small, "image").keys() < tally(drawn(RECORDS, count + 1), "image").keys()


def test_split_keeps_each_unit_on_one_side():
    for by, units in (("image", 100), ("article", 50)):
        records = capvar("split", "--by", by, stdin=RECORDS).records
        assert tally(records, "split") == {"train": 560, "val": 70, "test": 70}
        assert len({(record[by], record["split"]) for record in records}) == units
    assert capvar("split", "--by", "article", "--seed", 1, stdin=RECORDS).records != records


@settings(max_examples=15)
@given(st.integers(0, 99), st.sampled_from(["image", "article"]))
def test_repeated_images_and_copied_texts_go_to_train(seed, by):
    leaks = [
        *({"image": "twice", "article": name, "text": name} for name in ("a", "b")),
        *({"image": name, "article": name, "url": "one", "text": name} for name in ("c", "d")),
        *(
            {"image": "e", "article": "e", "kind": k, "text": t}
            for k, t in (("caption", "A dog"), ("description", "a  dog"))
        ),
    ]
    records = capvar_cli.split(leaks + RECORDS[:140], ratios="1,1,1", by=by, seed=seed)
    assert tally(records[:6], "split") == {"train": 6} and len(tally(records, "split")) == 3
