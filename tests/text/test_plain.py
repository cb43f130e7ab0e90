"""Captions with markup are read as their plain sentences, and plain ones as they are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import capvar_cli as capvar
from capvar_cli.text.plain import plain_text

GOAT = "A goat stands on a rock. Snow covers a peak. Sun falls on the goat."
GOAT_TWINS = [
    "### Foreground\nA goat stands on a rock.\n\n### Background\nSnow covers a peak.\n\n"
    "**Lighting:** Sun falls on the goat.",
    "### Foreground A goat stands on a rock. ### Background Snow covers a peak. "
    "**Lighting:** Sun falls on the goat.",
    "Subject: A goat stands on a rock\nSetting: Snow covers a peak\nLight: Sun falls on the goat",
    "1. **Near**\n   - a *goat* stands on a rock\n2. **Far**:\n   - snow covers a peak\n"
    "   - sun falls on the goat\n3. **People**: None visible.",
    "1. A goat stands on a rock. 2. Snow covers a peak. 3. Sun falls on the goat.",
    "• A goat stands on a rock • Snow covers a peak • Sun falls on the goat",
    "| Part | Content |\n|---|---|\n| Near | A goat stands on a rock |\n| People | none |\n"
    "| Far | Snow covers a peak |\n| Lighting | Sun falls on the goat |",
    "<h2>Near</h2><p>A goat stands<br>on a <a href='r.html'>rock</a></p><script>x = 1</script>"
    "<ul><li>Snow covers a peak</li><li>Sun falls on the goat</li></ul>",
    '{"image": "a.jpg", "near": "A goat stands on a rock", '
    '"far": ["Snow covers a peak", "Sun falls on the goat"]}',
    f"<|im_start|>user\nDescribe the cat.<|im_end|>\n<|im_start|>assistant\n{GOAT}<|im_end|>",
    f"<think>Perhaps a sheep.</think>{GOAT}",
    f"[THINK]Perhaps a sheep.[/THINK]{GOAT}",
    f"◁think▷Perhaps a sheep.◁/think▷<answer>{GOAT}</answer>",
    f"{{'<CAPTION>': '{GOAT}'}}",
    f"&lt;b&gt;{GOAT}&lt;/b&gt;",
]
TWINS = {
    **dict.fromkeys(GOAT_TWINS, GOAT),
    "- a tractor\n- hay bales\n- a barn\n- a dog": "A tractor. Hay bales. A barn. A dog.",
    "1. An oven stands in a corner.\n2. Pans hang on a wall.\n3. Plates sit on a rack.": (
        "An oven stands in a corner. Pans hang on a wall. Plates sit on a rack."
    ),
    "A **red** kite flies over a **sandy** beach.": "A red kite flies over a sandy beach.",
    '<span class="title">A potter&#39;s wheel&nbsp;in a studio</span>': (
        "A potter's wheel in a studio"
    ),
    "</s><s>A brown horse grazes in a paddock.</s><pad><pad>": "A brown horse grazes in a paddock.",
    "A waiter carries a tray of cups<|im_end|>\n<|endoftext|>": "A waiter carries a tray of cups",
    '```json\n{"caption": "A boy flies a kite on a hill."}\n```': "A boy flies a kite on a hill.",
    '{"caption": "A boy flies a kite': "A boy flies a kite",
    "A barn stands in a field.\nPeople: none\nVehicles: none": "A barn stands in a field.",
    "People: none. A barn stands in a field.": "A barn stands in a field.",
    "A barn.\n\n**People:** None visible; the sky is blue.": "A barn. The sky is blue.",
    "A barn stands in a field. People: none, Vehicles: N/A": "A barn stands in a field.",
    "- **Dog:** brown, lying on a rug\n- **Mood:** calm": "Dog: brown, lying on a rug. Calm.",
    "**Rider on the left**: Wears a red helmet.": "Rider on the left: Wears a red helmet.",
    "**Furniture**: Next to a fridge, there is a chair.": "Next to a fridge, there is a chair.",
    "## A dog on a hill": "A dog on a hill",
    "<p>A slate with <b>a < b</b> on it</p>": "A slate with a < b on it",
}
PLAIN = [
    "A 5* hotel and a 4* inn",
    "A slate with 2*3*4 and 2 * 3 * 4",
    "#1 fan with a #sunset tag",
    "A slate with a<b and c>d",
    "<Untitled> on a label, and I <3 NY",
    "AT&T; R&D;",
    "1984. A street",
    "1. FC Köln fans",
    "Dessert: plums and cream",
    "Harry`s bar and Sam`s ``diner''",
    "A tram\ncrosses a bridge.\n\nA dog waits.",
]


def records(texts):
    return [{"image": str(number), "text": text} for number, text in enumerate(texts)]


@pytest.mark.parametrize("marked", TWINS)
def test_markup_goes(marked):
    assert plain_text(marked) == TWINS[marked]


def test_twins_have_the_same_graph_and_keep_their_text():
    marked, plain = capvar.parse_sg(records(TWINS)), capvar.parse_sg(records(TWINS.values()))
    assert [record["text"] for record in marked] == list(TWINS)
    for one, other in zip(marked, plain, strict=True):
        assert one["graph"]["objects"]
        assert one | {"text": ""} == other | {"text": ""}
    assert marked[0]["graph"]["objects"] == ["goat", "rock", "snow", "peak", "sun"]


def test_no_name_runs_from_one_item_into_the_next_and_numbers_are_no_counts():
    bullets, numbered = capvar.parse_sg(records(list(TWINS)[len(GOAT_TWINS) :][:2]))
    assert bullets["graph"]["objects"] == ["tractor", "hay bales", "barn", "dog"]
    assert not bullets["graph"]["relations"] and not numbered["graph"]["attributes"]


@pytest.mark.parametrize("field", [None, "text"])
def test_twins_have_the_same_words(field):
    assert capvar.stats(records(TWINS), field=field) == capvar.stats(
        records(TWINS.values()), field=field
    )


def test_marks_are_not_tagged():
    (tagged,) = capvar.pos(records(["A **red** kite flies over a **sandy** beach."]))
    assert (tagged["pos_words"], tagged["pos"]["NOUN"]) == (8, 2)


def test_twins_have_the_same_scores_as_texts_and_as_references():
    def scores(texts, reference):
        cases = [record | {"references": [reference]} for record in records(texts)]
        return [
            r | {"text": "", "references": []}
            for r in capvar.score(cases, metric=["bleu", "rouge_l", "spice"])
        ]

    assert scores(TWINS, GOAT_TWINS[0]) == scores(TWINS.values(), GOAT)


def test_check_judges_the_plain_text():
    long = (
        f"{GOAT} Two ravens circle above a frozen stream, and a hiker in a red jacket rests "
        "beside a wooden signpost. Thin clouds drift over the valley, where a village with a "
        "white church lies between dark pine forests."
    )
    flags = {
        f"<p>{long}</p>": [],
        f"## View\n{long} Behind it **three** hills rise above the": ["cut-off"],
        '{"caption": ""}': ["empty"],
        '{"caption": "I am sorry, but I cannot see the image."}': ["refusal"],
    }
    assert [r.get("flags", []) for r in capvar.check(records(flags))] == list(flags.values())


@pytest.mark.parametrize("text", PLAIN)
def test_a_plain_caption_is_unchanged(text):
    assert plain_text(text) == text


WORDS = "dog Paris red a on 12 5* * # #1 #tag < <3 > & a<b x_y 3*4 (left) [sic] - ,".split()


@given(st.lists(st.sampled_from(WORDS), max_size=15))
def test_stray_marks_are_no_markup(words):
    text = " ".join(["A", *words])
    assert plain_text(text) == text


@given(st.lists(st.sampled_from([*"*_`#<>{}[]\"':|\\\n -.", "dog", "A ", "<b>", "```", "1. "])))
def test_no_marks_after_a_paragraph_lose_it(pieces):
    assert plain_text("A zebra grazes.\n\n" + "".join(pieces)).startswith("A zebra grazes.")


@pytest.mark.realdata
def test_all_of_crossmodal_is_unchanged(data, xm3600):
    languages = [path.name.split(".")[0] for path in (data / "xm3600").glob("*.jsonl.gz")]
    texts = [r[name] for r in xm3600(*languages) for name in ("text", "text_en") if r.get(name)]
    assert len(texts) > 200_000
    assert [text for text in texts if plain_text(text) != text] == []
