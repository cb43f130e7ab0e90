"""Model-written wording that names no object, for composing longer training captions."""

import random


def _options(text: str) -> list[str]:
    return [option.strip() for option in text.split("|")]


PICTURE_WORDS = _options(
    "close-up | close up | closeup | shot | view | photo | image | picture | photograph | detail"
    "| close-up shot | close-up view | close up view | macro shot | close shot | close-up photo"
    "| portrait shot | snapshot | close-up | view | scene | panorama"
)
PICTURE_QUALITIES = _options(
    "front | side | top | aerial | overhead | rear | wide | low angle | blurred | blurry | night"
    "| partial | distant | panoramic | interior | exterior | outside | beautiful | black and white"
    "| slightly blurred | top and side | bird's eye | outdoor | daytime | frontal | zoomed-in"
)
OPENINGS = _options(
    "there is | there are | this is | here is | we can see | in this image we can see | it is"
    "| the image shows | the picture shows | this photo shows | the image features | you can see"
    "| the image depicts | in the image , | in the picture there is | on the left ,"
    "| on the right there is | outdoors , | at night , | during the day , | in the distance ,"
    "| the image captures | in the center of the image , | on a sunny day , | looking up at"
)
ENDINGS = _options(
    "in the distance | outdoors | indoors | during the day | during daytime | at night"
    "| in daylight | on a sunny day | close-up | in close-up | , close up | seen from above"
    "| seen from the side | from below | is visible | can be seen | on the left | at dusk"
    "| on the right side of the image | , viewed from the front | in good weather | in the daytime"
    "| taken from a low angle"
)
DENIALS = _options("with no | without | without any | , with no | , but no | and no | , not")
DENYING_SENTENCES = [
    (before.strip(), after.strip())
    for before, after in (
        option.split("_")
        for option in _options(
            "there is no _ | there are no _ | no _ can be seen | no _ is visible | it has no _"
            "| there are no _ in the picture | the image does not show any _ | there isn't any _"
            "| no _ in sight | we cannot see any _ | there is no sign of _"
        )
    )
]
FEMALE = frozenset("woman girl lady mother bride grandmother daughter waitress".split())
FILLERS = _options(
    "very | so | quite | really | too | just | not | almost | rather | oh | wow , | yes , | and"
    "| well , | it is | this is | how | that was | maybe | still | here | ok | no , | hello | hmm"
)
REMARKS = _options(
    "quickly | slowly | quietly | happily | nice | beautiful | lovely | amazing | blurry | again"
    "| far away | together | good | bad | unclear | wonderful | gently | there | here | now | soon"
    "| wow | yes | no | thanks | sorry | running fast | sleeping | raining | went away | bright"
    "| looks great | of the | up and down | over there | because | colorful | dark | softly"
)


def opening(rng: random.Random) -> str:
    if rng.random() < 0.35:
        return rng.choice(OPENINGS)
    quality = rng.choice(PICTURE_QUALITIES) if rng.random() < 0.4 else ""
    return f"{rng.choice(['a', '', ''])} {quality} {rng.choice(PICTURE_WORDS)} of"


def nounless(rng: random.Random) -> str:
    clauses = [
        " ".join([*rng.sample(FILLERS, rng.randint(0, 2)), rng.choice(REMARKS)])
        for _ in range(rng.randint(1, 2))
    ]
    return " and ".join(clauses)
