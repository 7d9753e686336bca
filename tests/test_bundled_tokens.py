"""Tokens and sentence ends of the bundled models. The expectations are model-labelled."""

from functools import cache

import pytest

import treestill


@cache
def load_tokenizer(language):
    return treestill.load(language).tokenizer


# `|` separates sentences at a space, and a line break separates them too.
SENTENCES = [
    ("de", "Das Zimmer kostet 80 Euro inkl. Bettwäsche und exkl. Parkplatz.|Hunde sind erlaubt."),
    ("de", "Das folgt aus Art. 14 Abs. 2 Nr. 3 der Satzung.|Sie gilt seit dem 3. Okt. 2021."),
    ("de", "Wir brauchen ca. 20 Stühle bzw. Hocker.|Bitte fragt Prof. Dr. Albers."),
    ("de", "Sie zog am 9. Juni in den 4. Stock.|Das Haus entstand 1962.|Der Hof kam später."),
    ("de", "Das wurde oft bestritten.¹|Neuere Arbeiten sehen es anders.[2]|Wir folgen ihnen."),
    ("de", "Endlich Ferien! 🌴|Morgen fahren wir los."),
    ("nl", "Het tarief is excl. Toeristenbelasting en incl. Ontbijt.|Honden zijn welkom."),
    ("nl", "Neem contact op met dhr. Smit of mevr. Jansen.|Zie ook art. 12 van de regeling."),
    ("nl", "Wortels bevatten vitamine A.|Dat is goed voor de ogen."),
    ("nl", "We kiezen voor plan B.|Het eerste plan was te duur."),
    ("nl", "De tocht is 12 km.|Daarna rusten we uit."),
    ("nl", "Kijk op voorbeeld.nl.|Daar staat alles."),
    ("nl", "Hij belde me op.|Ik nam niet op."),
    ("sv", "Priset gäller inkl. Moms och frakt.|Vi öppnar kl. 9."),
    ("sv", "Det är staden vi bor i.|Den är liten."),
    ("sv", "Vilken kväll! 😍|Nu åker vi hem."),
    ("en", "Dr. Okafor met Mrs. Lindqvist on Oct. 3 at 5 p.m. in the lobby.|They left early."),
    ("en", "See Fig. 4 and No. 12 for details.|The answer was no.|We moved on."),
    ("en", "That was fun :)|See you next week."),
    ("de", "Öffnungszeiten im Winter\nDas Bad schließt eine Stunde früher."),
    ("de", "1. Wasser aufkochen\n2. Nudeln hineingeben\n3. Zehn Minuten warten"),
    ("de", "Lieber Herr Brandt,\nvielen Dank für Ihre Nachricht.\nViele Grüße\nEva Roth"),
    ("nl", "Conclusie\nDe maatregel heeft weinig effect gehad."),
    ("nl", "• De kamer is ruim\n• Het bed ligt goed\n• Het ontbijt is karig"),
    ("nl", "Beste meneer Vos,\nDank voor uw bericht."),
    ("sv", "Bakgrund och syfte\nKommunen vill bygga en ny skola."),
    ("sv", "- Rummet är stort\n- Sängen är skön\n- Frukosten är enkel"),
    ("sv", "Hej Karin,\ntack för senast."),
    ("en", "Getting started\nInstall the package and open a terminal."),
    ("en", "* The room is large\n* The bed is soft\n* The breakfast is plain"),
    ("en", "Dear Ms Lee,\nthank you for your letter."),
]
WRAPPED = [
    ("de", "Der Zug fährt\nmorgen nicht."),
    ("de", "Nach langen Verhandlungen hat die Stadt im vergangenen Jahr zwei\nSchulen saniert."),
    ("nl", "Het sneeuwt\nmorgen."),
    ("nl", "De commissie heeft besloten\ndat het plan volgend jaar wordt uitgevoerd."),
    ("sv", "Kommunen har beslutat\natt skolan ska byggas om nästa år."),
    ("en", "The committee said\nthat it would publish the report next week."),
    ("en", "After a long and difficult debate the members agreed to invite\nMaria to the meeting."),
]
# `|` separates tokens without a space.
TOKENS = [
    ("de", "Die Fahrer*innen streiken|."),
    ("de", "Wir suchen eine:n Mitarbeiter:in|."),
    ("de", "Das gilt für Schüler_innen|, Lehrer/-innen und LeiterInnen|."),
    ("de", "Heute gibt|'s Suppe|."),
    ("de", "Wie läuft|’s bei dir|?"),
    ("de", "Ich hab|'s vergessen|."),
    ("de", "Ob|'s klappt|, weiß keiner|."),
    ("de", "Das wär|'s dann|."),
    ("de", "Frag @stadt_info|, die wissen das :-)"),
    ("de", "Die Miete beträgt inkl. Strom 600 Euro nach Art. 3 Abs. 2 hier|."),
    ("sv", "Enligt 5 kap. 2 § gäller det fr.o.m. mars|."),
    ("sv", "Avgiften är 40 kr exkl. moms enl. Boverkets beslut|."),
    ("sv", "Nu snöar det|❄️|#vinter #äntligen"),
    ("sv", "Tack @exempel_konto ;)"),
    ("nl", "Wat een dag|😅|#maandag :D"),
    ("nl", "Stuur a.u.b. de foto's naar @iemand_anders|."),
    ("en", "Thanks @some_user|, this helps <3 #TeamWork"),
]


@pytest.mark.parametrize(("language", "marked"), SENTENCES)
def test_sentence_ends(language, marked):
    sentences = load_tokenizer(language).tokenize_text(marked.replace("|", " "))
    assert [sentence.text for sentence in sentences] == marked.replace("|", "\n").split("\n")


@pytest.mark.parametrize(("language", "text"), WRAPPED)
def test_wrapped_prose_is_one_sentence(language, text):
    assert len(load_tokenizer(language).tokenize_text(text)) == 1


@pytest.mark.parametrize(("language", "marked"), TOKENS)
def test_tokens(language, marked):
    (sentence,) = load_tokenizer(language).tokenize_text(marked.replace("|", ""))
    assert [token.form for token in sentence.tokens] == marked.replace("|", " ").split()


def test_english_contractions_are_multiword_tokens():
    (sentence,) = load_tokenizer("en").tokenize_text("I don't know the zookeeper's name.")
    assert sentence.form == ["I", "do", "n't", "know", "the", "zookeeper", "'s", "name", "."]
    assert [token.form for token in sentence.multiwords] == ["don't", "zookeeper's"]


def test_hyphens_at_line_ends():
    text = "A well-\nknown com-\nmittee met."
    assert load_tokenizer("en").tokenize_text(text)[0].text.replace(" ", "") == (
        "Awell-knowncommitteemet."
    )
