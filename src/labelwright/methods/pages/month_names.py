"""The names of the months, in lower case and without accents.

English, German, French, Spanish, Italian, Portuguese, Dutch, Catalan, the Scandinavian languages,
Romanian, Hungarian, Turkish, Indonesian and Malay; then Polish, Czech, Finnish, Russian and Greek,
as they are inflected in dates.
"""
# ruff: noqa: RUF001  (Greek and Cyrillic letters are meant)

from difflib import get_close_matches

_BY_MONTH = (
    "january jan januar janner janvier janv enero ene gennaio gen janeiro januari gener ianuarie "
    "ocak stycznia sty ledna tammikuuta января ιανουαριου",
    "february feb febr februar fevrier fevr fev febrero febbraio fevereiro februari febrer "
    "februarie subat lutego lut unora helmikuuta февраля φεβρουαριου",
    "march mar marz maerz mrz mars marzo marco maart mrt marc marts martie marcius mart maret "
    "marca brezna maaliskuuta марта μαρτιου",
    "april apr avril avr abril abr aprile aprilie aprilis nisan kwietnia kwi dubna huhtikuuta "
    "апреля απριλιου",
    "may mai mayo maggio mag maio mei maig maj majus mayis maja kvetna toukokuuta мая μαιου",
    "june jun juni juin junio giugno giu junho juny iunie junius haziran czerwca cze cervna "
    "kesakuuta июня ιουνιου",
    "july jul juli juillet juil juill julio luglio lug julho juliol iulie julius temmuz lipca lip "
    "cervence heinakuuta июля ιουλιου",
    "august aug aout aou agosto ago augustus agost augusti augusztus agustos agustus sierpnia sie "
    "srpna elokuuta августа αυγουστου",
    "september sep sept septembre septiembre setiembre settembre set setembro setembre septembrie "
    "szeptember eylul wrzesnia wrz zari syyskuuta сентября σεπτεμβριου",
    "october oct oktober okt octobre octubre ottobre ott outubro out octombrie ekim pazdziernika "
    "paz rijna lokakuuta октября οκτωβριου",
    "november nov novembre noviembre novembro noiembrie kasim listopada lis listopadu marraskuuta "
    "ноября νοεμβριου",
    "december dec dezember dez decembre diciembre dic dicembre dezembro desembre desember des "
    "decembrie aralik grudnia gru prosince joulukuuta декабря δεκεμβριου",
)
# Malay, Indonesian, Turkish and Russian short forms.
_RARER = (
    *("oca янв", "sub peb фев февр", "mac мар", "nis апр", "маи", "haz июн", "julai tem июл"),
    *("ogos ogo agu agt ags авг", "eyl сен сент", "eki окт", "nop kas ноя нояб"),
    "disember dis ara дек",
)
MONTHS = {
    name: month
    for table in (_BY_MONTH, _RARER)
    for month, names in enumerate(table, 1)
    for name in names.split()
}
# These are also everyday words or names, so they count only between a day and a year.
DOUBTFUL = frozenset(
    {"ene", "ago", "set", "out", "gen", "mag", "giu", "lug", "ott", "des", "sty", "lut", "kwi"}
    | {"cze", "lip", "sie", "wrz", "paz", "lis", "gru", "marc", "marco", "marca", "maja", "mart"}
    | {"maj", "julius", "augustus", "ocak", *" ".join(_RARER).split()}
)
# Days, as deeds and contracts spell them out.
ORDINALS = (
    *("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"),
    *("tenth", "eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth"),
    *("seventeenth", "eighteenth", "nineteenth", "twentieth", "thirtieth"),
)


def is_nearly_a_month(word: str) -> bool:
    """An English name with a letter or two misread, as "angust". Many a word is nearly "may"."""
    names = [name for names in _BY_MONTH if (name := names.split()[0]) != "may"]
    return bool(get_close_matches(word, names, n=1, cutoff=0.75))
