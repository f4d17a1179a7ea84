import pytest

from labelwright.methods.pages.dates import find_dates, readings

# Each date stands in brackets.
DATED = """
Date:[03/12/2018] Time 10:30
[3/5/98]
[25/12/2018]14:30:05
[12/25/18]14:30
DATE[25-12-2018]
[2018-03-12]T14:05:09Z
[2018/3/5] 9:00
[2018. 03. 12].
am [12.03.18] um
Bon No [2.4.18] 09:15
[12 / 10 / 98]
[12 03 2018]
[1/2/98]-[1/5/98]
[01.02.2020] - [05.02.2020]
Monday, [March 3, 1998]
on[March3,1998]at
[Sept. 21st 1976]
[SEP-21-98] 14:30
[Dec 10 '98] 04:16PM
[12-Mar-18]
RECEIVED [DEC 1 4 1989]
[25/12/2018]8:13:39 PM
[12MAR2018]
[05 MAR 18] 18:24
this [4th day of July, 1976] in
[March 3-5, 1998]
den [3. März 2021]
le [1er février 2020] à
[12 de octubre de 2019]
[5 maggio 2001], [7 października 2004]
[2018. március 12].
[12.III.1998]
[2018年3月12日]星期一
[令和5年10月1日]
[2018년 3월 12일]
[二〇一八年三月十二日]
[12 0ct 2018]
Statement for [March 1998]
due [June 30] at noon
valid to [03/2021]
printed [20180312] by
Date/Time: [12.03.18]
14:22[12/03/2018]
14:22:01[12/03/18]
14:22-[12-03-2018]
Time 14:22/[12/03/2018]
10:30[12-Mar-2018]
Bill 123/[12-03-2018]
[2018-03-12]/[2018-03-15]
[12.03.2018],[13.03.2018]
Berlin-[12.03.2018]
Chk 12 [Mar15'18] 08:30PM
[12 May] 12.50
[12 mar 18] 14:22
[12.3.'18]
['99 01/12] TUE 10:22 FAX
the [twenty-first day of June, 1998]
[March twelfth, 2018]
[12 Ogos 2018], [12 Şub 2018], [12 янв. 2018]
ngày [12 tháng 3 năm 2018]
[12/03/2561]
[04032018] 14:22
CS00012/[12/03/2018]
[Angust 3, 1998] and [9 Novenber 1999]
[MAY. -01' 00](MON) 10:22
['99 NOV 12] P3:44
[12|03|2018], on [12/03 2018]
Wed [Mar 14 10:22:01 2018]
[June 5, 19 89]
[\u0661\u0662/\u0660\u0663/\u0662\u0660\u0661\u0668]
"""
UNDATED = """
Tel. (212) 880-3454
01.23.45.67.89
Tel 03-12-45 67 89 or 12-10-1998-22
3/4 inch, 1/2 dozen, 24/7
1,204.98 and 12.10 and 1,12,2018.50
Version 2.10.18 or v1.2.2020
see 4.2.11
10.12.20.18
078-05-1120
Part no. 10-12-14
AB-10-12-14
50/30/20
31/02/2018
Invoice No 20110304
Qty 12 10.00 120.00
you may 12 times
2 SET 12.50
Marketing 2018, decimal 12
9:30-17:00
8.30-12.30
10.12.15 AM
10.12.2000,00
1 MARS 1.20
2 MARS 50G
1 MAYO
12 May Street
6/12/24 months
1 BIG MAC 2000
SCREW 3/8-16 4.85
Sizes 8/10/12
Room 12, 1998 or Many 3, 1998
"""


def dates_in(line):
    return [date for date in find_dates(line) if date.form != "possible"]


@pytest.mark.parametrize("marked", DATED.strip().splitlines())
def test_the_date_alone_is_found(marked):
    line = marked.replace("[", "").replace("]", "")
    for date in reversed(dates_in(line)):
        line = f"{line[: date.start]}[{line[date.start : date.end]}]{line[date.end :]}"
    assert line == marked


@pytest.mark.parametrize("line", UNDATED.strip().splitlines())
def test_other_numbers_are_not_dates(line):
    assert not dates_in(line)


def test_letters_read_for_digits_are_put_right():
    assert [date.text for date in dates_in("Total l2/O3/2O18")] == ["12/03/2018"]


def test_a_date_reads_in_each_customary_order():
    assert readings("03/04/18") == {(18, 4, 3), (18, 3, 4)}
    assert readings("2018-03-04") == readings("4. März 2018") == readings("20180304")
    assert readings("DEC 1 4 1989") == {(89, 12, 14)}
