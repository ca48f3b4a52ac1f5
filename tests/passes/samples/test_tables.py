"""CSV files as people save them give the same score, or a message that names the cause."""

import numpy as np
import pytest

import stitchboard
from stitchboard.passes.samples.reading import Reading
from support.classifiers import labelled, linear, weights

X = np.random.default_rng(0).normal(size=(24, 4)).round(2)
Y, NAMES = labelled(X), np.array(["cat", "dog", "émeu"])


def rows(labels=Y, first=False, gap=","):
    cells = ([str(y), *map(str, x)] if first else [*map(str, x), str(y)] for x, y in zip(X, labels))  # noqa: B905
    return "".join(gap.join(row) + "\n" for row in cells)


HEADED = "a,b,c,d,label\n" + rows()
NUMBERED = "".join(f"{n},{line}\n" for n, line in enumerate(rows().splitlines()))
SAME = {
    "label last": rows(),
    "label first": rows(first=True),
    "header": HEADED,
    "mark and line ends of Windows": "\ufeff" + HEADED.replace("\n", "\r\n"),
    "semicolons and decimal commas": HEADED.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + HEADED.replace(",", ";"),
    "tabs": HEADED.replace(",", "\t"),
    "quoted": '"' + HEADED.replace(",", '","').replace("\n", '"\n"')[:-1],
    "savetxt": "# a b c d label\n" + rows(Y.astype(float), gap=" "),
    "title and empty rows": "Test set,,,,\n\n" + HEADED.replace("\n", "\n,,,,\n"),
    "units": "a,b,c,d,label\nmm,mm,g,s,\n" + rows(),
    "trailing separator": HEADED.replace("\n", ",\n"),
    "pandas with its index": ",0,1,2,3,label\n" + NUMBERED,
    "pandas without names": "0,1,2,3,4\n" + rows(),
    "id column": "Id,a,b,c,d,digit\n" + NUMBERED,
    "names": "a,b,c,d,species\n" + rows(NAMES[Y]),
    "names without a header": rows(NAMES[Y], first=True),
    "one-hot": rows([",".join(map(str, row)) for row in np.eye(3, dtype=int)[Y]]),
    "remarks": "a,b,c,d,label,remark\n" + rows().replace("\n", ",seen twice\n"),
}
FIRST = str(X[0, 0])
REFUSED = {
    "#DIV/0!”, which is no number, in line 2, column 1": HEADED.replace(FIRST, "#DIV/0!", 1),
    "n/a”, which is no number, in line 1": rows().replace(FIRST, "n/a", 1),
    "an empty cell in line 2": HEADED.replace(FIRST, "", 1),
    "2 cells in line 26, and 5": HEADED + "1,2\n",
    "a”, which is no number, in line 26": HEADED + HEADED,
    "both -0.13 .* and 0,13": HEADED.replace(",", ";").replace(".", ",", 1),
    "1.234 in line 1, which may hold": "1.234;2;3;4;1\n5;6;7;8;0\n",
    "3 columns beside its labels, but the input x takes 4": "a,b,c,label\n1,2,3,0\n",
    "a header and no rows": "a,b,c,d,label\n",
    "is empty": "",
    "UTF-16": HEADED.encode("utf-16").decode("latin-1"),
    "Which column holds the labels.*--labels.*1, 5": "0,5,5,5,1\n1,5,5,5,2\n",
}


@pytest.fixture(scope="module")
def document():
    return stitchboard.open(linear([4]))


@pytest.mark.parametrize("form", SAME)
def test_the_same_score_and_the_same_run(document, tmp_path, form):
    (path := tmp_path / "set.csv").write_bytes(SAME[form].encode())
    found = document.evaluate(path)
    assert (found.samples, found.top1, found.wrong.tolist()) == (24, 0.75, [*range(0, 24, 4)])
    np.testing.assert_allclose(document.run(path)["y"], X @ weights(4, 3), atol=1e-5)


@pytest.mark.parametrize("words", REFUSED)
def test_a_message_that_names_the_cause(document, tmp_path, words):
    (path := tmp_path / "set.csv").write_bytes(REFUSED[words].encode())
    with pytest.raises(stitchboard.InputError, match=words):
        document.evaluate(path)


def shuffled(tmp_path, headings, order):
    cells = [[*(headings[at] for at in order), "label"], *zip(*X.T[order], Y, strict=True)]
    (path := tmp_path / "set.csv").write_text("\n".join(",".join(map(str, c)) for c in cells))
    return path


@pytest.mark.parametrize(
    ("headings", "order", "words"),
    [
        ("x0 x1 x2 x3", [2, 0, 1, 3], "x2 stands before x0"),
        ("V1 V2 V9 V10", [0, 3, 1, 2], "V10 stands before V2"),  # sorted as text
        ("age q1_mm q2_mm size", [0, 2, 1, 3], "q2_mm stands before q1_mm"),
    ],
)
def test_numbered_columns_out_of_order_are_asked_about(document, tmp_path, headings, order, words):
    path = shuffled(tmp_path, headings.split(), order)
    with pytest.raises(stitchboard.InputError, match=f"{words}.*--features") as asked:
        document.evaluate(path)
    assert [asked.value.answered(Reading(), key).features for key in asked.value.choices] == [
        ("by-number",),
        ("as-written",),
    ]
    assert document.evaluate(path, features="by-number").top1 == 0.75
    as_written = document.run(path, features="as-written")["y"]
    np.testing.assert_allclose(as_written, X[:, order] @ weights(4, 3), atol=1e-5)


@pytest.mark.parametrize("headings", ["x1 y1 x2 y2", "1x1 2x1 1x2 2x2", "t1 t2 t1 t2"])
def test_other_numbered_columns_stay_as_they_are(document, tmp_path, headings):
    assert document.evaluate(shuffled(tmp_path, headings.split(), [0, 1, 2, 3])).top1 == 0.75


def test_named_columns_are_put_in_the_order_given(document, tmp_path):
    path = shuffled(tmp_path, "abcd", [2, 0, 1, 3])
    assert "c, a, b, d" in document.evaluate(path).notes[0]
    assert document.evaluate(path, features="A, b,c,d").top1 == 0.75
    with pytest.raises(stitchboard.InputError, match="table's are c, a, b, d"):
        document.evaluate(path, features=["a", "b", "c", "c"])
    with pytest.raises(stitchboard.InputError, match="Only a CSV file"):
        document.evaluate({"x": X, "labels": Y}, features="by-number")


def test_labels_in_a_chosen_column_or_in_a_file(document, tmp_path):
    (path := tmp_path / "set.csv").write_text("kind,a,b,c,d\n" + rows(first=True))
    assert [document.evaluate(path, labels=name).top1 for name in ("Kind", 1)] == [0.75] * 2
    np.save(samples := tmp_path / "x.npy", X)
    (labels := tmp_path / "y.csv").write_text("label\n" + "\n".join(NAMES[Y]), "utf-8")
    assert document.evaluate(samples, labels=labels).top1 == 0.75
