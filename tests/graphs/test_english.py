"""Text that is not English is never parsed as English, and English is never turned away."""

import pytest

import capvar_cli as capvar

FOREIGN = [
    "Punainen raitiovaunu ylittää sillan illalla.",
    "Eine gelbe Straßenbahn fährt über die Brücke.",
    "Le pain sort du four",
    "Mae'r ci yn rhedeg ar y traeth",
    "Seekor kucing tidur di atas kursi",
    "Ek kutta sadak par daud raha hai",
    "PUNAINEN RAITIOVAUNU YLITTÄÄ SILLAN",
    "Eine Gelbe Straßenbahn Fährt Über Die Brücke",
    '"Un mur avec le graffiti ""we are the future"""',
    "Toyota Prius停在路边的一棵大树下面",
    "एक कुत्ता",
    "Собака",
]
ENGLISH = [
    "Dog",
    "pad thai",
    "Château de Chambord",
    "Jyväskylä at night",
    "Björk Guðmundsdóttir in Reykjavík",
    "Plaza de la Constitución, Ciudad de México",
    "Passer domesticus",
    "Tokyo Station (東京駅)",
    'A sign that says "Bitte nicht auf den Rasen treten"',
    "Tacos al pastor with salsa verde",
    "IMG_0042.jpg",
    "🐶 42",
]


def errors(records):
    return [record.get("error") for record in capvar.parse_sg(records, no_cache=True, quiet=True)]


@pytest.mark.parametrize(
    "make",
    [
        lambda text: {"text": text},
        lambda text: {"text": text, "lang": "en"},
        lambda text: {"text": text, "lang": "fi", "text_en": text},
    ],
    ids=["no lang", "wrong lang", "untranslated"],
)
def test_foreign_text_gets_an_error_that_says_what_to_do(make):
    for text, error in zip(FOREIGN, errors(map(make, FOREIGN)), strict=True):
        assert error, text
        assert "`lang`" in error
        assert "capvar translate" in error


def test_english_without_lang_is_parsed_also_when_short_or_full_of_names():
    assert errors({"text": text} for text in ENGLISH) == [None] * len(ENGLISH)


def test_names_alone_do_not_overrule_lang():
    texts = ["Dan Jurgens in 2018", "Ole Gunnar Solskjær, Jürgen Klopp, Zlatan Ibrahimović"]
    texts.append("Holds Kiyoken bento, Gyoza, etc.")
    assert errors({"text": text, "lang": "en"} for text in texts) == [None] * 3


def test_lang_settles_a_text_of_two_unknown_words():
    unsure, stated = errors([{"text": "Crème brûlée"}, {"text": "Crème brûlée", "lang": "en"}])
    assert "`en` if it is English" in unsure
    assert stated is None
