classes: [date]
regions:
  # A day, a month and a year: 03/12/2018, 2018-03-12, 12 March 2018, 12-MAR-18, 2018年3月12日.
  - name: full-date
    label: date
    dates: full
    score: 0.95
  # Some codes look the same: 12.03.18, 12 03 2018, 20180312.
  - name: likely-date
    label: date
    dates: likely
    score: 0.65
  # Without the day or the year: March 2018, 12 March. Alone, that may be a heading or a choice to
  # tick, so it goes to review, unexported. From a score of 0.5, all of them are exported.
  - name: partial-date
    label: date
    dates: partial
    score: 0.45
  # The word before makes it the time of something: due June 30, since March 2018.
  - name: placed-date
    label: date
    dates: partial
    anchor: '\b(on|by|due|until|till|through|thru|from|since|before|after|effective|ending|ended|as of|am|vom|bis|le|el)(?=:? (the )?(\d|\w+\.? \d))'
    side: right
    score: 0.65
  # Beside a word for "date", or in the column under it, less will do: 3/12, 120318, 2.4.10, or a misread slash.
  - name: named-date
    label: date
    dates: [full, likely, partial, possible]
    anchor: &date-word '(?<![a-z])(dated?|datum|data|dato|fecha|tarih|dt|d\.?o\.?b|exp(ir[a-z]+)?|issued|(mon|tues|wednes|thurs|fri|satur|sun)day)(?![a-z])(( [a-z]+){1,3} ?:)?|日期|日付'
    score: 0.8
  # Digits there that make no date are often a badly read one. They go to review, unexported.
  - name: digits-after-date
    label: date
    pattern: '\b\w{0,3}\d(/|[.-]\w+[.-])[\w/]+'
    anchor: *date-word
    side: right
    score: 0.35
