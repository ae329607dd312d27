import csv
import io

import polars as pl

from likemind.report.tables import Column, Table

SCORES = Table(
    "scores",
    "Scores",
    [Column("Model", ["a", "b", "c"]), Column("RMSE", [0.912345678, 0.9, float("nan")], best=min)],
    ["A note."],
)


def one_cell(text):
    return Table.of("text", "Text", pl.DataFrame({"name": [text]}))


def test_csv_keeps_every_digit_and_leaves_blanks_empty():
    assert SCORES.to_csv() == "Model,RMSE\na,0.912345678\nb,0.9\nc,\n"


def test_markdown_aligns_numbers_and_marks_the_best():
    assert SCORES.to_markdown().splitlines()[2:] == [
        "| Model | RMSE |",
        "| :--- | ---: |",
        "| a | 0.9123 |",
        "| b | **0.9000** |",
        "| c |  |",
        "",
        "A note.",
    ]


def test_latex_aligns_numbers_and_marks_the_best():
    lines = SCORES.to_latex().splitlines()
    assert r"\begin{tabular}{lr}" in lines
    assert r"b & \textbf{0.9000} \\" in lines
    assert r"\caption{Scores. A note.}" in lines


def test_nothing_is_best_where_all_are_equal():
    assert not any(cell.is_best for cell in Column("x", [1.0, 1.0, None], best=max).cells())


def test_values_that_read_the_same_share_the_best_place():
    cells = Column("x", [0.500001, 0.500002, 0.6], best=min).cells()
    assert [cell.is_best for cell in cells] == [True, True, False]


def test_a_formula_is_text_in_a_spreadsheet():
    table = Table("text", "Text", [Column("=A1", ["=1+1", 'a,"b"']), Column("n", [-1.5, 2.0])])
    assert list(csv.reader(io.StringIO(table.to_csv()))) == [
        ["'=A1", "n"],
        ["'=1+1", "-1.5"],
        ['a,"b"', "2.0"],
    ]


def test_text_cannot_leave_its_markdown_cell():
    row = one_cell("<b>a|b</b>\n[c](d) *e* \\").to_markdown().splitlines()[-1]
    assert row == r"| \<b\>a\|b\</b\> \[c\](d) \*e\* \\ |"


def test_text_is_no_latex_command():
    escaped = r"{[}1{]} \textbackslash{}input\{x\} 5\% a\_b \& \$\# \textasciicircum{} \\"
    assert escaped in one_cell("[1] \\input{x}\n\n5% a_b & $# ^").to_latex().splitlines()
