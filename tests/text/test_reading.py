"""What a text says: denials, counts, abbreviations, whole names, plurals and senses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from num2words import num2words

import capvar_cli as capvar
from capvar_cli.text.numbers import with_whole_numbers

OBJECTS = {
    "No cars, trucks or cyclists are on the bridge.": "bridge",
    "No cars, trucks, and cyclists are on the bridge.": "bridge",
    "No cars, trucks, cyclists on the bridge.": "bridge",
    "There aren't any cars, heavy trucks or bikes on the road.": "road",
    "Cars, trucks and people are absent from the road.": "road",
    "A man with no shirt, blue shorts and white shoes.": "man,shorts,shoes",
    "No clouds are in the sky, and a fox or a dog runs.": "sky,fox,dog",
    "A woman holds a No. 2 pencil.": "woman,pencil",
    "A No. 12 tram crosses a bridge.": "tram,bridge",
    "A sign of Moss Beach Distillery stands near a road.": "sign,moss beach distillery,road",
    "A Ferris wheel stands by a lake. A woman carries a tote bag.": (
        "ferris wheel,lake,woman,tote bag"
    ),
    "A skateboarder jumps off a ramp. The person wears a hat.": "skateboarder,ramp,hat",
    "A girl looks at the camera. Her scarf has a rough texture.": "girl,scarf",
    "A man plays tennis on a court. A ball is in the air.": "man,court,ball",
    "A lamp stands in a bathroom interior. Its top is red.": "lamp,bathroom",
    "A woman wears a red top. She holds a flip phone.": "woman,top,flip phone",
    "A bus passes the Palace of Westminster. It is red.": "bus,palace of westminster",
    "A view of St. Mary's church with a tall tower.": "st mary's church,tower",
    "A walker on Hadrian\u2019s Wall with a dog": "walker,hadrian's wall,dog",
    "A barge floats on the St. Lawrence River.": "barge,st lawrence river",
    "A parked truck on Main St. The sky is blue.": "truck,main st,sky",
    "A girl holds a camera. She wears a scarf.": "girl,camera,scarf",
}
COUNTS = {
    "Forty two chairs stand in a hall.": ["42"],
    "Half a dozen muffins on a tray.": ["6"],
    "Two hundred and fifty runners cross a bridge.": ["250"],
    "1,200 runners cross a bridge.": ["1200"],
    "A woman holds a No. 2 pencil.": [],
    "A #2 pencil on a desk": [],
    "An angler in a hat waits patiently": ["waiting"],
}
SAME = {
    "A dog runs to a man. It is wet. " * 3: "A dog runs to a man. It is wet.",
    "A boy with approx. 30 balloons crosses a street.": (
        "A boy with about 30 balloons crosses a street."
    ),
    "A girl in the 3. row holds a balloon.": "A girl in the 3rd row holds a balloon.",
}


@pytest.fixture(scope="module")
def graphs():
    texts = [*OBJECTS, *COUNTS, *SAME, *SAME.values()]
    return {r["text"]: r["graph"] for r in capvar.parse_sg([{"text": text} for text in texts])}


@pytest.mark.parametrize("text", OBJECTS)
def test_objects(graphs, text):
    assert graphs[text]["objects"] == OBJECTS[text].split(",")


@pytest.mark.parametrize("text", COUNTS)
def test_counts(graphs, text):
    assert [value for _, value in graphs[text]["attributes"]] == COUNTS[text]


@pytest.mark.parametrize("text", SAME)
def test_abbreviations_and_repetition_change_no_graph(graphs, text):
    assert graphs[text] == graphs[SAME[text]]


@given(st.integers(100, 999_999_999))
def test_numbers_agree_with_num2words(number):
    assert with_whole_numbers(f"{num2words(number)} ants") == f"{number} ants"


@pytest.mark.parametrize(
    "text", ["twenty one-dollar bills", "a hundred-year-old tree", "one two three", "1.5 million"]
)
def test_words_that_are_not_one_number_stay(text):
    assert with_whole_numbers(text) == text


@pytest.mark.parametrize(
    ("plural", "singular"),
    [
        ("Chilies", "chili"),
        ("Bacteria", "bacterium"),
        ("Fungi", "fungus"),
        ("Oxen", "ox"),
        ("Emojis", "emoji"),
    ],
)
def test_singular_and_plural_are_one_object(plural, singular):
    texts = [f"{plural} lie on a board.", f"The {singular} lies on a board."]
    parsed = capvar.parse_sg([{"image": "1", "text": text} for text in texts])
    (union,) = capvar.union(parsed, merge="exact")
    assert set(union["graph"]["objects"]) == {singular, "board"}


def test_spice_gives_no_credit_through_a_rare_sense():
    pairs = [("owl", "guy"), ("cat", "guy"), ("pig", "cop"), ("dog", "tail"), ("kid", "child")]
    cases = [
        {"text": f"The {one} sits on a roof.", "references": [f"The {other} sits on a roof."]}
        for one, other in pairs
    ]
    owl, *slang, synonym = (r["spice"] for r in capvar.score(cases, metric=["spice"]))
    assert slang == [owl] * 3 and owl < synonym == 1
