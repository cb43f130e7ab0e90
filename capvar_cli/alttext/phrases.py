"""Texts that stand where alt text should be: files' names, fillers and labels."""

import re
import unicodedata
from urllib.parse import unquote

from capvar_cli.alttext.tags import IMAGE_ENDING
from capvar_cli.text import wordnet

_LONGEST_NAME = 255
_OTHER_ENDING = r"\.(?:heif|psd|eps|pdf|raw|cr[23]|nef|arw|dng|emf|wmf|mp4|webm|mov)\b"
# What a site's software adds to the name of an upload.
_RENDITION = re.compile(r"(?:-\d+x\d+|-scaled|@\dx|[-_.](?:dark|light)){1,3}$")
_DATE = r"(?<!\d)(?:(?:19|20)\d\d[-_. /]?[01]?\d[-_. /]?[0-3]?\d|\d\d?[-_./]\d\d?[-_./](?:20)?\d\d)"
_TIME = r"[0-2]?\d[-_. h]?[0-5]\d[-_. m]?[0-5]\d|[0-2]?\d[-_.][0-5]\d"
_CAPTURED = (
    r"screen ?(?:shot|capture|recording|grab)|\w+shot|capture|snip|scan|image|img|photo|picture"
    r"|bildschirmfoto|captura|schermata|schermafbeelding|снимок|スクリーンショット|截屏|截图|스크린샷"
)
_AGENCY = (
    r"shutterstock|getty ?images|istock(?:photo)?|adobe ?stock|depositphotos|dreamstime|fotolia"
    r"|alamy|bigstock|123rf|thinkstock\w*|pexels|pixabay|unsplash|freepik|vecteezy|rawpixel|flickr"
)
# Each kind, as a finding names it. They are searched for in the text.
_MACHINE_NAMES = {
    "It ends as a file does.": rf"\S ?(?:{IMAGE_ENDING}|{_OTHER_ENDING})(?:[?#.]\S*| \(\d+\))?$",
    "It is an address.": r"^(?:(?:https?|file|data|blob):\S+|[a-z]:\\.*|\.{0,2}/\S+/\S+)$",
    "A stock agency gave it.": rf"(?:{_AGENCY})[a-z -]{{0,40}}[-_ ]?\d{{5}}|[-_](?:{_AGENCY})\b"
    rf"|^(?:{_AGENCY})[-_]\S+$|^stock[-_](?:photo|vector)[-_]",
    "A screen capture or an app gave it.": rf"^(?:\S+ ){{0,3}}\D{{0,30}}{_DATE}\D{{1,10}}"
    rf"(?:{_TIME})(?:\W*\w{{1,4}}){{0,3}}\W*$|^(?:\S+ )?(?:{_CAPTURED})"
    r"(?: d\S+| de pantalla| экрана)?[-_ ]*"
    rf"(?:{_DATE}|\(?\d{{3,}}\)?|[a-z]{{3}} \d\d?,? 20\d\d)(?:[\W\d_]|at|[ap]m)*$|^dall.e 20\d\d-",
    "A camera gave it.": r"^_?(?:img|dsc[nf]?|_?mg|pxl|dji|gopr|mvimg|sam|cimg|imgp|pict|p)[ _-]?"
    r"(?:\d{4,}|(?<![pm])\d{3})(?:[ _-]?\w{1,8}){0,3}(?: ?\(\d+\))?$",
}
_SERIAL = re.compile(
    r"(?<![A-Za-z\d])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}(?![A-Za-z\d])|\d{7}|[A-Za-z]_?\d{5}"
    r"|^(?=\w{8}$)\w*[A-Z]\w*(?!19|20)\d{4}$|^(?!19|20)\d{4,}$"
    r"|(?:[a-z]+\d+[A-Z]+|[A-Z]+\d+[a-z]+){2}"
)
_SIZE = r"\d{2,4} ?x ?\d{2,4}|\d+ ?(?:px|dpi)|@\dx"
_AT_WORK = (
    r"final|copy|edit(?:ed)?|crop(?:ped)?|resized|scaled|small|large|web|rgb|cmyk|min|v\d+|new"
    r"|(?:hi|high|lo|low)-?res|removebg|transparent|logo|icon|image|img|photo|pic|banner|hero"
    r"|header|thumb(?:nail)?|screenshot|bg|headshot"
)
_WORKING_NAMES = {
    "It has the mark of a copy or of an export.": r"(?i:^copy of | - copy\b| copy \d+$"
    rf"|\b(?:{_SIZE})$|\b(?:resized|cropped|edited|(?:hi|high|lo|low)[ -]?res|rgb|cmyk)(?: \d+)?$)"
    r"|\S ?\(0*\d\)$|[a-z].* FINAL\b",
    "Its words are joined as in a file's name.": r"^\S*[^\W_]_+[^\W_]\S*$"
    rf"|^(?i:\S+-(?:{_AT_WORK})(?:-?\d+)?|(?:{_AT_WORK})-[a-z]{{3}}\S*)$"
    r"|^[a-z\d]+(?:-[a-z\d]+){2,}$|^\w+(?:-\w+){3,}$|^[a-z]{3,}(?:-[a-z]+)*-\d+$"
    r"|^(?:[A-Z]*[a-z]{2,})(?:[A-Z][a-z]{2,})+(?:[A-Z][a-z]{2,}|[A-Z]{2,}|\d+)$",
}
_NAMES_A_FILE = re.compile(r"\b(?:file|named|called|saved as|lists|shows|showing) \S+$")
_OF_A_PHRASE = re.compile(
    r"(?:^| )(?i:an?|the|of|in|on|for|with|by|against|vs\.?|and|to|from|[a-z]+ing) "
    r"|[\\^{$+]|^\w{1,2}_"
)
# A longer text says something, whatever it was made from.
_MOST_WORDS, _MOST_WORDS_OF_A_STEM = 7, 5
_AGAINST_A_CLASH = re.compile(r"_(?=[A-Za-z]*\d|\w+[A-Z])[A-Za-z\d]{7}$")  # Django's suffix
_POINTER = re.compile(
    r"\b(?:refer(?:s|ring)? to|see|same as|as in|described in|as described in|read) (?:the )?"
    r"(?:(?:image|figure|adjacent|following|accompanying) )?(?:caption|legend|adjacent text)\b"
    r"|^(?:refer to|see) (?:the )?(?:text|above|below|description|article)(?: above| below)?$"
    r"|\bsiehe (?:die )?bild(?:unterschrift|beschreibung)|\bvoir (?:la )?légende"
    r"|\bver (?:el )?pie de|\bсм подпись|キャプション(?:を)?参照"
)
_A_PICTURE = frozenset(
    "image images img photo photos photograph picture pic graphic screenshot screengrab "
    "screencap snapshot thumbnail thumb illustration visual bild foto abbildung grafik imagen "
    "imagem immagine afbeelding obraz zdjęcie изображение фото картинка скриншот 画像 写真 图片 "
    "圖片 图像 照片 截图 이미지 사진 スクリーンショット صورة".split()
)
# A filler has one of these: a kind of picture, a form's field, or a program's word for nothing.
_SAYS_NOTHING = _A_PICTURE | frozenset(
    "figure fig icon logo logotype banner avatar diagram chart graph infographic drawing artwork "
    "headshot portrait clipart gif png jpg jpeg svg slide slider carousel hero header background "
    "bg cover preview teaser spacer divider separator bullet decoration decorative media asset "
    "attachment upload file alt alttext alternative alternativtext text caption description desc "
    "title placeholder untitled unnamed unknown dummy default temp tmp blank empty none null nil "
    "nan undefined object todo tbd tba fixme test testing asdf foo logotipo логотип".split()
)
_GOES_WITH_A_FILLER = frozenset(
    "a an the this that my our some your of for is with no not insert add enter type put write "
    "goes here available provided found missing coming soon please example sample new generic "
    "stock main featured feature top small large big full size company site website web brand "
    "page homepage blog post article news content product profile user author card gallery "
    "footer listing inline embedded pasted uploaded attached design screen shot capture number "
    "copy first second third one two three".split()
)
_NOTHING = re.compile(
    r"(?:lorem ipsum.*|n a|xx+|\d{0,2}|screen (?:shot|capture)|capture d écran|captura de pantalla"
    r"|(?:group|frame|layer|artboard|rectangle|ellipse|vector|shape|component) ?\d+|mask group"
    r"|sans titre|sin título|ohne titel|unbenannt|без названия|無題|未命名)(?: \d+)?"
)
_LONGEST_FILLER = 300
_PLACE_ON_A_PAGE = re.compile(
    r"(?:\S+ ){1,6}(?:banner|header|hero|thumbnail|slider|carousel|teaser|placeholder|link box)"
    r"(?: \d+| new| final| mobile| desktop)*|(?:\S+ ){1,6}"
    r"(?:web|website|page|homepage|listing|featured?|hero|header|banner|main|stock|social|share"
    r"|background|cover) (?:image|photo|picture|graphic)(?: (?!of\b)\w{1,7}){0,3}"
)
_TELLS_OF_A_SCENE = re.compile(r"\b(?:an?|the|with|under|behind|holds?|(?:hold|carry|wav)ing)\b")
_ONLY_A_CREDIT = re.compile(
    r"(?:©|\(c\)|copyright(?! (?:symbol|sign|notice))\b|(?:(?:photo(?:graph)?|image|picture) )?"
    r"(?:credits?:|courtesy\b)|(?:photo(?:graph)?|image|picture) (?:by|via|credits?)\b|source:)"
    r"\s*\S+(?: \S+){0,5}",
    re.IGNORECASE,
)
_ONLY_AN_ORDER = re.compile(
    r"(?:(?:click|tap) (?:here|me|to (?:enlarge|zoom|view|open|expand))|(?:read|learn|see) more"
    r"|link|button)(?: for more)?"
)
_BY_A_PROGRAM = re.compile(
    r"description automatically generated|ai generated content may be incorrect"
    r"|^(?:image may contain|image results? for|related image$)"
)


def machine_name(text: str) -> str | None:
    """Why the text is surely no description."""
    if len(text) > _LONGEST_NAME:
        return "It is an address." if re.fullmatch(r"(?:https?|data):\S+", text) else None
    words = text.split()
    # "A terminal that lists notes.png" ends as a file does, too.
    if len(words) > 3 and _NAMES_A_FILE.search(text):
        return None
    for why, pattern in _MACHINE_NAMES.items():
        if re.search(pattern, text, re.IGNORECASE):
            return why
    serials = sum(len(word) for word in words if _SERIAL.search(word))
    return "It is a serial number." if 2 * serials > len(text) else None


def is_the_stem(text: str, image: str) -> bool:
    """`Red fox` for red-fox.jpg is text, and so is one plain word. `red-fox` is the file."""
    name = unquote(re.split("[?#]", image)[0]).rpartition("/")[2].partition(".")[0]
    stem, text = (unicodedata.normalize("NFC", part) for part in (_RENDITION.sub("", name), text))
    stems = (stem, _AGAINST_A_CLASH.sub("", stem))
    if " " not in text:
        return not text.isalpha() and text.casefold() in map(str.casefold, stems)
    # Upload forms drop punctuation from the file's name, and keep it in the text.
    words = [re.sub(r"[^\w -]", "", name).replace("_", " ").split() for name in (text, *stems)]
    return words[0] in words[1:] and len(words[0]) <= _MOST_WORDS_OF_A_STEM


def working_name(text: str, image: str) -> str | None:
    """Why the text is likely the name that someone gave a file, which upload forms fill in."""
    words = text.split()
    if len(words) > _MOST_WORDS or len(text) > _LONGEST_NAME:
        return None
    # A logo's file is often named after its text, and not the other way round.
    if is_the_stem(text, image) and not re.search(r"(?i)\w logo$", text):
        return "It is the name of this image's file."
    # A phrase may well name a variable: "Loss against learning_rate".
    if any("_" in word.strip("_") for word in words) and not _OF_A_PHRASE.search(text):
        return "Its words are joined as in a file's name."
    why = next((why for why, pattern in _WORKING_NAMES.items() if re.search(pattern, text)), None)
    is_a_word = why and any(wordnet.senses(text.lower(), part) for part in ("noun", "adj"))
    return None if is_a_word else why


def picture_of(image: str) -> str:
    """The same for the sizes of one picture, and for its light and dark forms."""
    folder, _, name = image.rpartition("/")
    name = re.sub(r"#.*|(?:\.[\da-f]{6,8})?\.(?:fill|max|min|width|height)-\d.*", "", name)
    stem = re.sub(IMAGE_ENDING, "", name)
    return f"{folder}/{_RENDITION.sub('', stem)}"


def folded(text: str) -> str:
    """Without case and punctuation. Emoji and other signs stay, since they can be the text."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return " ".join("".join(" " if unicodedata.category(c)[0] == "P" else c for c in plain).split())


def points_to_caption(text: str) -> bool:
    return bool(_POINTER.search(folded(text)))


def is_filler(text: str) -> bool:
    plain = folded(text[:_LONGEST_FILLER])
    words = set(re.sub(r"\d+[a-z]?\b|\d+", " ", plain).split())
    is_hollow = words - _GOES_WITH_A_FILLER <= _SAYS_NOTHING and bool(words & _SAYS_NOTHING)
    return is_hollow or text == "x" or bool(_NOTHING.fullmatch(plain))


def _is_numbered(text: str) -> bool:
    """As `Kitchen 3`. In `Apollo 11`, the word is a name and the number a part of it."""
    match = re.fullmatch(r"([^\W\d_]{3,}) ?[#(]?(?:0?\d|[1-9]\d\))\)?\.?", text)
    forms = [word := match[1].lower(), *wordnet.base_forms(word, "noun")] if match else []
    return any(wordnet.frequency(form, "noun") for form in forms)


def vagueness(text: str, is_logo: bool) -> str | None:
    """Why a text describes nothing, though it is more than a filler."""
    plain = folded(text[:_LONGEST_FILLER])
    words = re.sub(r"(?: \d+)+$", "", plain).split()
    if _BY_A_PROGRAM.search(folded(text)):
        return "A program wrote it."
    if _ONLY_A_CREDIT.fullmatch(text):
        return "It is only a credit, which belongs in the caption."
    if _ONLY_AN_ORDER.fullmatch(plain):
        return "It says neither what the image shows nor where it leads."
    if _TELLS_OF_A_SCENE.search(plain) or is_logo:
        return None
    if _PLACE_ON_A_PAGE.fullmatch(plain):
        return "It names a place on the page."
    if 0 < len(words) <= 3 and words[-1] in _A_PICTURE:
        return "It is only a label."
    return "It is only a word and a number." if _is_numbered(text) else None
