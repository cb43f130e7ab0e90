"""Quotations, guesses, and which of a text's mentions are one thing."""

import pytest
from helpers import capvar
from hypothesis import given
from hypothesis import strategies as st

from capvar_cli.graphs.graph import bare_name, from_factual, numbered
from capvar_cli.graphs.parse import ParseStage
from capvar_cli.graphs.parser.reading import hedged_objects, located
from capvar_cli.graphs.parser.words import words_with_stops
from capvar_cli.text.quotes import split_quotes


@pytest.fixture(scope="module")
def parse():
    stage = ParseStage()
    return lambda text: dict(stage.run([text]))[text]


def test_the_command_adds_quoted_and_hedged():
    texts = [
        'A shop window with a sign that reads "Fresh Bread Daily"',
        'The jersey shows the number 14 and the word "RIVERSIDE".',
        "What appears to be a fox, or possibly a dog, stands near the bins.",
        "The dish is likely a curry, suggesting that the photo was taken in a restaurant.",
    ]
    shop, jersey, fox, dish = capvar("parse-sg", stdin=[{"text": text} for text in texts]).records
    assert (shop["quoted"], shop["hedged"]) == (["Fresh Bread Daily"], [])
    assert shop["graph"] == from_factual("(shop window,with,sign)")
    assert jersey["quoted"] == ["14", "RIVERSIDE"] and not jersey["graph"]["attributes"]
    assert "fox" in fox["hedged"] and "bins" not in fox["hedged"]
    assert dish["hedged"] == ["restaurant"] and not dish["graph"]["relations"]


def test_two_things_of_one_name_keep_their_own_edges(parse):
    assert parse("A black cat watches a white cat on the sofa.")["graph"] == from_factual(
        "(cat,black) (cat:1,white) (cat,watch,cat:1) (cat:1,on,sofa)", keep_numbers=True
    )
    relations = parse("A man in a red shirt talks to a man in a blue shirt.")["graph"]["relations"]
    assert sorted(relations) == [
        ["man", "talk to", "man:1"],
        ["man", "wear", "shirt"],
        ["man:1", "wear", "shirt:1"],
    ]


@pytest.mark.parametrize(
    ("text", "objects"),
    [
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
    ],
)
def test_each_thing_is_one_object(parse, text, objects):
    assert parse(text)["graph"]["objects"] == objects.split(",")


@pytest.mark.parametrize(
    ("text", "hedged"),
    [
        ("A boy holds what looks like a flute.", ["flute"]),
        ("A woman carries a bag or a basket.", ["bag", "basket"]),
        ("A man appears to be sitting on a bench.", []),
        ("A dog lies on a rug. It is probably the dog of the owner.", []),
    ],
)
def test_only_guessed_things_are_hedged(parse, text, hedged):
    assert parse(text)["hedged"] == hedged


def test_guesses_are_found_for_a_parser_without_positions():
    reading = located(["bin", "red fox", "owl"], words_with_stops("Perhaps a red fox, by the bins"))
    assert hedged_objects(reading, [mention.name for mention in reading.mentions]) == ["red fox"]


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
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
    ],
)
def test_quotations(text, quoted):
    assert split_quotes(text)[1] == quoted


@given(st.text(alphabet="\"'“” aB1.,\ufffc", max_size=40))
def test_a_quotation_is_always_a_part_of_its_text(text):
    plain = " ".join(text.replace("\ufffc", " ").split())
    assert all(
        quote in plain or quote in plain.replace('""', '"') for quote in split_quotes(text)[1]
    )


@given(st.sampled_from(["cat", "route 66", "10:08", "café", "c++"]), st.integers(0, 20))
def test_a_number_can_be_taken_off_any_name(name, number):
    assert bare_name(numbered(name, number)) == name
    assert (numbered(name, number) == name) == (number == 0)
