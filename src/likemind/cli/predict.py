"""`likemind predict`."""

from pathlib import Path
from typing import Any

from likemind._core.errors import LikemindError
from likemind.cli.options import Json, assignments
from likemind.cli.output import check_destination, emit


def run(
    model: Path,
    pairs: str,
    /,
    *,
    column: tuple[str, ...] = (),
    context: tuple[str, ...] = (),
    distribution: bool = False,
    out: Path | None = None,
    json: Json = False,
) -> None:
    """Predict a rating for each row of a table, with a saved model.

    Args:
        model: A file from `likemind train`.
        pairs: A table of users and items. Its time and context columns are used too.
        column: ROLE=NAME: a column's role.
        context: NAME=VALUE: a context for every row.
        distribution: Add each rating's chance (frequentist) or the uncertainty (bayesian-fm).
        out: Write a .csv, .tsv, .parquet or .jsonl file.
    """
    from likemind.loading import read_pairs
    from likemind.zoo import load_model

    check_destination(out, model, Path(pairs))
    loaded = load_model(model, memory_map=True)
    table = read_pairs(pairs, loaded.data, assignments(column, "--column"))
    factors: dict[str, Any] = {name: table[name] for name in loaded.data.context if name in table}
    factors |= assignments(context, "--context")
    time = table.get_column("time", default=None)
    predicted = loaded.predict_frame(table["user"], table["item"], factors, time)
    if distribution:
        describe = getattr(loaded, "distribution", None) or getattr(loaded, "uncertainty", None)
        if describe is None:
            raise LikemindError(
                f"{loaded.name} has no distribution. Try frequentist or bayesian-fm."
            )
        predicted = predicted.with_columns(describe(table["user"], table["item"], factors, time))
    # A context may have the name of a new column, such as `source`.
    table = table.rename({name: f"context_{name}" for name in predicted.columns}, strict=False)
    emit(table.hstack(predicted), out, "predictions" if json else None)
