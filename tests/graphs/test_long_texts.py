"""Quotations, guesses, and which of a text's mentions are one thing."""

import random

import pytest

import capvar_cli as capvar

THINGS = [
    ("One dog chases another dog.", "dog,dog:1"),
    ("A red car next to a blue car and a green car.", "car,car:1,car:2"),
    ("A dog sleeps on a rug. The dog is brown.", "dog,rug"),
    ("A brown cow grazes. Behind it, there is a black cow.", "cow,cow:1"),
    ("An airplane stands on a runway. The plane is white.", "airplane,runway"),
    ("A pheasant stands in the snow. The bird has a long tail.", "pheasant,snow,tail"),
    ("A person skis down a slope. The skier wears a helmet.", "person,slope,helmet"),
    ("A person sits at a desk. The printer is white.", "person,desk,printer"),
    ("The man on the left holds a cup. The man on the right is bald.", "man,cup,man:1"),
    ("A tram stops at a platform. There are no other trams or buses here.", "tram,platform"),
]
HEDGED = [
    ("A boy holds what looks like a flute.", ["flute"]),
    ("A woman carries a bag or a basket.", ["bag", "basket"]),
    ("A man appears to be sitting on a bench.", []),
    ("A dog lies on a rug. It is probably the dog of the owner.", []),
]
QUOTED = [
    ("A sign reads “Open late,” and a door says 'PUSH'.", ["Open late", "PUSH"]),
    ("A label 「茶室」 and a plaque « Sortie »", ["茶室", "Sortie"]),
    ('A banner with "Read “Emma” now" on it', ["Read “Emma” now"]),
    (
        'A shirt with "Now in China. " It has "Sale" on it.',
        ["Now in China", "Sale"],
    ),
    ("A sign that says STOP by a road", ["STOP"]),
    ("Players with the numbers 7, 9 and 23", ["7", "9", "23"]),
    ('A 12" pizza and a 10" plate', []),
    ("The children's toys and the dogs' bowls from the '90s", []),
    ('"A dog runs along a beach."', []),
    ('A mug with a stray " mark', []),
]


def parse(*texts):
    return capvar.parse_sg([{"text": text, "lang": "en"} for text in texts], no_cache=True)


@pytest.fixture(scope="module")
def parsed():
    return {r["text"]: r for r in parse(*(text for text, _ in THINGS + HEDGED + QUOTED))}


def test_the_command_adds_quoted_and_hedged():
    texts = [
        'A shop window with a sign that reads "Fresh Bread Daily"',
        'The jersey shows the number 14 and the word "RIVERSIDE".',
        "What appears to be a fox, or possibly a dog, stands near the bins.",
        "The dish is likely a curry, suggesting that the photo was taken in a restaurant.",
    ]
    shop, jersey, fox, dish = parse(*texts)
    assert (shop["quoted"], shop["hedged"]) == (["Fresh Bread Daily"], [])
    assert shop["graph"] == {
        "objects": ["shop window", "sign"],
        "attributes": [],
        "relations": [["shop window", "with", "sign"]],
    }
    assert jersey["quoted"] == ["14", "RIVERSIDE"] and not jersey["graph"]["attributes"]
    assert "fox" in fox["hedged"] and "bins" not in fox["hedged"]
    assert dish["hedged"] == ["restaurant"] and not dish["graph"]["relations"]


def test_two_things_of_one_name_keep_their_own_edges():
    cats, men = parse(
        "A black cat watches a white cat on the sofa.",
        "A man in a red shirt talks to a man in a blue shirt.",
    )
    assert cats["graph"] == {
        "objects": ["cat", "cat:1", "sofa"],
        "attributes": [["cat", "black"], ["cat:1", "white"]],
        "relations": [["cat", "watch", "cat:1"], ["cat:1", "on", "sofa"]],
    }
    assert sorted(men["graph"]["relations"]) == [
        ["man", "talk to", "man:1"],
        ["man", "wear", "shirt"],
        ["man:1", "wear", "shirt:1"],
    ]


@pytest.mark.parametrize(("text", "objects"), THINGS)
def test_each_thing_is_one_object(parsed, text, objects):
    assert parsed[text]["graph"]["objects"] == objects.split(",")


@pytest.mark.parametrize(("text", "hedged"), HEDGED)
def test_only_guessed_things_are_hedged(parsed, text, hedged):
    assert parsed[text]["hedged"] == hedged


@pytest.mark.parametrize(("text", "quoted"), QUOTED)
def test_quotations(parsed, text, quoted):
    assert parsed[text]["quoted"] == quoted


def test_a_quotation_is_always_a_part_of_its_text():
    rng = random.Random(0)
    texts = ["".join(rng.choices("\"'“”   aB1.,\ufffc", k=rng.randrange(40))) for _ in range(100)]
    records = [record for record in parse(*texts) if "error" not in record]
    assert sum(bool(record["quoted"]) for record in records) > 20
    for record in records:
        plain = " ".join(record["text"].replace("\ufffc", " ").split())
        assert all(q in plain or q in plain.replace('""', '"') for q in record["quoted"])
