import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from fewcap.languages.english import tokens as ptb
from fewcap.languages.english.detection import looks_english
from fewcap.metrics.tokens import tokenize, tokenize_all

TOKENS = {
    "Ready to bat., he waits.": "ready to bat. he waits",
    "A man's dog doesn't run, it walks.": "a man 's dog does n't run it walks",
    'The "big" t-shirt costs $3.50 (new)!': "the big t-shirt costs $ 3.50 -lrb- new -rrb-",
    "Dogs' bowls -- 1,000 of them... at 10:30": "dogs bowls 1,000 of them at 10:30",
    "Mr. Lee cannot see the U.S. flag; he's gonna try": "mr. lee can not see the u.s. flag he 's gon na try",
    "black & white\ncafé at 5 o'clock": "black & white café at 5 o'clock",
    "It\u2019s a \u201cblack/white\u201d cat": "it 's a black/white cat",
    "Yes ma'am, «let's» get 'em,2 at a time": "yes ma'am let 's get 'em ,2 at a time",
    "Plan B. The No. 5 bus costs €2 😀": "plan b the no. 5 bus costs $ 2",
    "R&amp;B at -5 degrees on Jan. 3 #cold": "r&b at -5 degrees on jan. 3 #cold",
}


@pytest.mark.parametrize(("text", "tokens"), TOKENS.items())
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


def test_words_to_learn_keep_symbols_and_lose_what_cannot_be_seen():
    assert ptb.words("\ufeff«Ma'am», a cafe\u0301\0 at €2 😀") == ["ma'am", "a", "café", "at", "€", "2", "😀"]


def test_a_tokenised_file_is_not_tokenised_again():
    assert tokenize_all(["a dog"] * 999 + ["to bat."])[-1] == ["to", "bat."]
    assert tokenize_all(["a dog"] * 99 + ["to bat."])[-1] == ["to", "bat"]
    assert tokenize_all(["a dog"] * 999 + ["To bat."])[-1] == ["to", "bat"]


def java_tokens(texts):
    if not shutil.which("java"):
        pytest.skip("pycocoevalcap's tokeniser needs Java")
    found = PTBTokenizer().tokenize({n: [{"caption": text}] for n, text in enumerate(texts)})
    return [found[n][0] for n in range(len(texts))]


def test_those_tokens_are_javas():
    assert java_tokens(list(TOKENS)) == list(TOKENS.values())


SCRIPTS = [
    "मेज़ पर एक लाल पतंग रखी है।",
    "টেবিলে একটি লাল বল আছে",
    "மேசையில் ஒரு சிவப்பு பந்து, உள்ளது.",
    "బల్ల మీద ఎర్రని బంతి",
    "ಮೇಜಿನ ಮೇಲೆ ಕೆಂಪು ಚೆಂಡು",
    "മേശപ്പുറത്ത് ഒരു പന്ത്",
    "ਮੇਜ਼ ਉੱਤੇ ਲਾਲ ਗੇਂਦ",
    "كَلْبٌ يَجْرِي على الشاطئ، وقطة",
    "سگ می\u200cدود",
    "כֶּלֶב רָץ בחוף",
    "Собака бежит по пляжу, и лает.",
    "Ένας σκύλος τρέχει.",
    "개가 해변을 달린다.",
    "Con chó chạy trên bãi biển.",
    "Ein Hund an der Straße, 3,5 m groß.",
]


def test_the_tokeniser_agrees_with_javas_in_other_scripts_with_spaces():
    assert [" ".join(tokenize(text)) for text in SCRIPTS] == java_tokens(SCRIPTS)


def test_a_script_without_spaces_is_cut_into_characters_and_loses_its_punctuation():
    assert tokenize("一只狗\uff0c戴着 GoPro 3。") == ["一", "只", "狗", "戴", "着", "gopro", "3"]
    assert tokenize("「ボール」だ") == list("ボールだ") and tokenize("สุนัขวิ่ง") == ["สุ", "นั", "ข", "วิ่", "ง"]


def test_the_tokeniser_agrees_with_javas_on_flickr8k(shared):
    texts = [line.split("\t")[1] for line in (shared / "flickr8k/Flickr8k.token.txt").read_text().splitlines()]
    same = [tokenize(text) == tokens.split() for text, tokens in zip(texts, java_tokens(texts), strict=True)]
    assert sum(same) / len(same) >= 0.999


WORDS = """a A dog Dog 2 3.5 1,000 t-shirt café the James U.S. St. I o'clock don't can't won't DON'T he's she'd we'll
    they're I'm I've dog's DOG'S dogs' 90's '90s cannot gonna ma'am y'all rock'n'roll 'em O'Brien no shouldn't've"""
QUOTED = ['"{}"', "'{}'", "“{}”", "\u2018{}\u2019", "({})", '"{},"', "'{},'", "``{}''", '"{}."', "«{}»", *["{}"] * 20]
GAPS = [", ", ",", " , ", "\n", ",\n", ". ", "; ", ": ", "! ", " - ", "\t", *" " * 8]


def test_the_tokeniser_agrees_with_javas_on_commas_quotes_clitics_and_newlines():
    draw = random.Random(0)

    def piece():
        word = draw.choice(WORDS.split()).replace("'", draw.choice("'''\u2019"))
        return draw.choice(QUOTED).format(word) + draw.choice(GAPS)

    texts = [piece() + piece() + piece() + draw.choice(["sand", "sand."]) for _ in range(2000)]
    assert [" ".join(tokenize(text)) for text in texts] == java_tokens(texts)


@given(st.text() | st.text("ant's\u2019.,-1/& \n\"@"))
def test_any_text_gives_tokens_with_no_space_in_them(text):
    for tokens in (tokenize(text), ptb.words(text)):
        assert " ".join(tokens).split() == tokens


@given(st.text("abnst1é'.,;-/ \n\"!"))
def test_no_letter_or_digit_is_lost(text):
    for tokens in (tokenize(text), ptb.words(text)):
        assert list(filter(str.isalnum, "".join(tokens))) == list(filter(str.isalnum, text))


@pytest.mark.parametrize(
    ("captions", "english"),
    [
        ("A dog runs on the beach|Two boats are moored at a pier", True),
        ("red car|old stone bridge|harbour, boats, sunset|snowy mountain", True),
        ("Axial MRI with hyperintense lesion in the thalamus|Contrast-enhanced CT showing hepatic metastases", True),
        ("Un chien court sur la plage|Deux bateaux dans un port|Une table orange", False),
        ("Ein Hund rennt am Strand|Zwei Boote liegen im Hafen", False),
        ("Un perro corre por la playa|Dos barcos en el puerto", False),
        ("Een hond rent over het strand|Een man in het water met een bal", False),
        ("Koira juoksee rannalla|Kaksi venettä on satamassa|Mies istuu penkillä", False),
        ("Собака бежит по пляжу|Две лодки стоят в старой гавани", False),
        ("लाल गेंद|नीली गेंद", False),
        ("red|blue", True),
        ("犬が浜辺を走っている", False),
        ("एक कुत्ता समुद्र तट पर दौड़ रहा है", False),
    ],
)
def test_english_is_told_from_other_languages(captions, english):
    assert looks_english(captions.split("|")) == english
