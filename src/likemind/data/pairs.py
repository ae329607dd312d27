"""The user-item pairs that someone wants predictions for."""

from dataclasses import replace

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.data.intake.attributes import blank_rows
from likemind.data.intake.records import read_times
from likemind.data.occasions import calendar_context, calendar_factor
from likemind.data.tables.id_columns import read_ids
from likemind.data.tables.options import ReadOptions
from likemind.data.tables.roles import recognise
from likemind.data.tables.table import Table
from likemind.data.tables.values import labels
from likemind.support.errors import LikemindError


def pairs_in(table: Table, data: Dataset, options: ReadOptions) -> pl.DataFrame:
    """Every row but the empty ones, so that each prediction lines up with its question."""
    factors = {name: column for name in data.context if (column := table.find(name))}
    wanted = ("user", "item") if data.rows.time is None else ("user", "item", "time")
    roles = recognise(table, replace(options, context=list(factors.values())), wanted)
    for row, reason in table.flaws.items():
        raise LikemindError(f"{table.place(row)}: this row is no pair. It is a row {reason}.")
    table = table.take(~blank_rows(table.frame))
    pairs = {}
    for role, known in (("user", data.users), ("item", data.items)):
        ids = read_ids(table, roles[role], role, known.ids)
        table.refuse(roles[role], ids.codes < 0, f"names no {role}.")
        pairs[role] = ids.column()
    times = read_times(table, roles, options)
    if times is not None:
        microseconds = np.rint(np.nan_to_num(times, nan=data.end_time) * 1e6).astype(np.int64)
        pairs["time"] = pl.Series(microseconds).cast(pl.Datetime("us", "UTC"))
    for name in data.context:
        if name in factors:
            pairs[name] = labels(table, factors[name]).column()
        elif times is not None and (factor := calendar_factor(name)):
            pairs[name] = calendar_context(factor, times).column()
    return pl.DataFrame(pairs)
