"""Scripts that take several bytes a letter, and several tokens."""

import json

import pytest
from scripting import all_words, scripted, spelled, transcribe
from speech import clip, join, silence

from whisperdec.audio.windows import cut_windows
from whisperdec.decoding.stopping import Repetition
from whisperdec.pipeline.window.attempts import compression_ratio
from whisperdec.pipeline.window.token_rates import shortest_loop, sized

# About ten seconds of speech each: "No, no, no. My brother lives in a small house near the sea.
# Every Sunday he buys fresh fish at the market, and in the evening we cook it together."
TEXTS = {
    "ar": "لا، لا، لا. يعيش أخي في بيت صغير قرب البحر. كل يوم أحد يشتري السمك الطازج من السوق، "
    "وفي المساء نطبخه معا.",
    "bn": "না, না, না, না. আমার ভাই সমুদ্রের কাছে একটি ছোট বাড়িতে থাকে। প্রতি রবিবার সে বাজার "
    "থেকে তাজা মাছ কেনে, আর সন্ধ্যায় আমরা একসাথে রান্না করি।",
    "el": "Όχι, όχι, όχι. Ο αδελφός μου μένει σε ένα μικρό σπίτι κοντά στη θάλασσα. Κάθε Κυριακή "
    "αγοράζει φρέσκο ψάρι στην αγορά, και το βράδυ το μαγειρεύουμε μαζί.",
    "hi": "नहीं, नहीं, नहीं। मेरा भाई समुद्र के पास एक छोटे घर में रहता है। हर रविवार वह बाज़ार "
    "से ताज़ी मछली खरीदता है, और शाम को हम उसे साथ मिलकर पकाते हैं।",
    "ja": "いいえ、いいえ。兄は海の近くの小さな家に住んでいます。毎週日曜日に市場で新鮮な魚を買い、"
    "夕方に一緒に料理します。",
    "kn": "ಇಲ್ಲ, ಇಲ್ಲ, ಇಲ್ಲ, ಇಲ್ಲ. ನನ್ನ ಅಣ್ಣ ಸಮುದ್ರದ ಹತ್ತಿರ ಚಿಕ್ಕ ಮನೆಯಲ್ಲಿ ವಾಸಿಸುತ್ತಾನೆ. ಪ್ರತಿ ಭಾನುವಾರ "
    "ಮಾರುಕಟ್ಟೆಯಲ್ಲಿ ಮೀನು ಕೊಳ್ಳುತ್ತಾನೆ, ಸಂಜೆ ನಾವು ಒಟ್ಟಿಗೆ ಅಡುಗೆ ಮಾಡುತ್ತೇವೆ.",
    "ko": "아니요, 아니요, 아니요. 형은 바다 근처의 작은 집에 삽니다. 일요일마다 시장에서 신선한 "
    "생선을 사고, 저녁에는 함께 요리합니다.",
    "ru": "Нет, нет, нет. Мой брат живёт в маленьком доме у моря. Каждое воскресенье он покупает "
    "на рынке свежую рыбу, и вечером мы вместе её готовим.",
    "ta": "இல்லை, இல்லை, இல்லை. என் அண்ணன் கடலுக்கு அருகில் ஒரு சிறிய வீட்டில் வசிக்கிறார். ஒவ்வொரு "
    "ஞாயிற்றுக்கிழமையும் அவர் சந்தையில் புதிய மீன் வாங்குகிறார், மாலையில் நாங்கள் சேர்ந்து சமைக்கிறோம்.",
    "th": "ไม่ ไม่ ไม่ พี่ชายของฉันอาศัยอยู่ในบ้านหลังเล็กใกล้ทะเล ทุกวันอาทิตย์เขาซื้อปลาสดที่ตลาด "
    "และตอนเย็นเราทำอาหารด้วยกัน",
}
each_language = pytest.mark.parametrize("language", TEXTS)


def is_stopped(tokenizer, text, language):
    rule = Repetition(tokenizer.special.eot, shortest=shortest_loop(language))
    tokens = tokenizer.encode(text, leading_space=True)
    return any(rule(tokens[:count]) for count in range(len(tokens)))


@each_language
def test_healthy_text_is_no_loop(model, language):
    assert compression_ratio(TEXTS[language]) < 1.6
    assert not is_stopped(model.tokenizer, TEXTS[language], language)


@each_language
def test_a_loop_is_one_in_any_script(model, language):
    loop = TEXTS[language][-30:] * 6
    assert compression_ratio(loop) > 2.4
    assert is_stopped(model.tokenizer, loop, language)


@each_language
def test_a_windows_text_fits_the_token_limit(model, language):
    rate = len(model.tokenizer.encode(TEXTS[language])) / 10
    (window,) = cut_windows([join(*[clip("garden"), silence(0.3)] * 2, clip("weather"))])
    parts = sized(window, language)
    assert max(part.speech_seconds for part in parts) * rate < 224
    assert len(parts) <= 1 + 3 * window.speech_seconds * rate // 224
    assert sum(len(part.samples) for part in parts) == len(window.samples)


@pytest.mark.parametrize("language", ["el", "hi", "ta", "th"])
def test_sound_text_is_decoded_once(model, tmp_path, language):
    script, trace = scripted(spelled(model, 0, TEXTS[language], 11)), tmp_path / "trace.jsonl"
    options = {"compression_ratio_threshold": 1.6, "language": language, "trace": trace}
    transcribe(model, clip("garden"), stack=[script], **options)
    steps = map(json.loads, trace.read_text("utf-8").splitlines())
    assert [step["window"] for step in steps if step["step"] == 0].count(0) == 1


def test_words_in_a_script_without_spaces(model):
    script = scripted(spelled(model, 0, "明日の天気は晴れです。", 4))
    result = transcribe(model, clip("weather"), language="ja", task="translate", stack=[script])
    assert [word.word.strip() for word in all_words(result)] == [*"明日の天気は晴れ", "です。"]
