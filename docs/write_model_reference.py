"""Prints docs/models.md, from the models' own docstrings and settings."""

from likemind.models.reference import describe
from likemind.models.registry import BUILT_IN

HEAD = """\
# Model reference

`make reference` writes this page from the source, and `likemind models NAME` prints the same.
For advice, see [choosing a model](choosing-a-model.md).

| Symbol | Meaning |
|---|---|
| u, v; i, j | users; items |
| r(u, i) | a rating: known on the right of a formula, predicted on the left |
| s(u, i) | the score that ranks a list |
| H(u) | the user's history: the items that they have had |
| x(u, i) | the [strength](implicit-ratings.md) of the events on a pair; 1 for a plain rating |
| sim(a, b) | a [similarity](neighbourhoods.md) |
"""
COLUMNS = ["setting", "default", "values", "tuned over", "meaning"]

print(HEAD)
print(" · ".join(f"[{name}](#{name})" for name in BUILT_IN))
for model in map(describe, BUILT_IN):
    gives = "ratings and lists" if model["predicts_ratings"] else "lists"
    needs = f" Needs {' and '.join(model['needs'])}." if model["needs"] else ""
    print(f"\n## {model['name']}\n\n{model['summary']} Gives {gives}.{needs}\n")
    print(f"```text\n{model['method']}\n```\n")
    print(f"| {' | '.join(COLUMNS).capitalize()} |\n{'|---' * len(COLUMNS)}|")
    for setting in model["settings"]:
        cells = [f"`{setting['setting']}`", *(setting[column] for column in COLUMNS[1:])]
        print("|", " | ".join(cell.replace("|", "\\|") for cell in cells), "|")
