"""Joining records, context and attributes into the contents of a dataset, with its notes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from likemind._core.errors import LikemindError, unknown_name
from likemind._core.progress import notice
from likemind._core.words import counted, listed
from likemind.data.calendar import FACTORS, calendar_context, calendar_factor
from likemind.data.contents import Contents
from likemind.data.feedback import is_known_type, typed_weights
from likemind.data.frames import extra_columns
from likemind.data.frames.attributes import Catalogue
from likemind.data.frames.id_columns import doubtful_ids
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.records import Records
from likemind.data.frames.roles import recognise
from likemind.data.frames.table import Table
from likemind.data.frames.values import labels
from likemind.data.ids import Coded
from likemind.data.interactions import Interactions


class DatasetBuilder:
    """One reading of a table: its `contents`, with its `roles`, `uses` and `rejected` rows."""

    def __init__(
        self, table: Table, users: Sequence[Table], items: Sequence[Table], options: ReadOptions
    ) -> None:
        self.table, self._options = table, options
        self._attribute_tables = [*users, *items]
        self.roles = recognise(table, options)
        self._records = records = Records(table, self.roles, options)
        self.rejected = records.rejected
        self.uses: dict[str, str] = {}  # of the columns without a role: context, user or item
        self._notes = records.notes
        self._catalogues = {
            role: Catalogue(role, self.roles[role], options, ids)
            for role, ids in (("user", records.user), ("item", records.item))
        }
        self._catalogues["user"].add_tables(users)
        self._catalogues["item"].add_tables(items)
        self._context = self._given_context()
        self._use_extra_columns()
        if records.price is not None:
            self._catalogues["item"].add_price(records.price, records.time)
        self._drop_identifying()
        types = () if records.event is None else tuple(records.event.values)
        rows, context = self._rows(types)
        weights = typed_weights(options.weights, types)
        self._note_unknown_types([name for name in types if name not in weights])
        self._note_doubts()
        self.contents = Contents(
            rows,
            self._catalogues["user"].entities(),
            self._catalogues["item"].entities(),
            context,
            types,
            weights,
            options.scale and (float(options.scale[0]), float(options.scale[1])),
            labels=records.labels,
        )
        self._note_stray_dates()
        self.contents.notes = self._all_notes(context)

    def warn(self) -> None:
        """Say what a user must not miss, who may never look at the notes."""
        for warning in self._warnings():
            notice(warning)

    def _given_context(self) -> dict[str, Coded]:
        context = {}
        for name in self._options.context or ():
            if (column := self.table.find(name)) is not None:
                if column in self.roles.values():
                    raise LikemindError(f"The column {column!r} cannot be context and have a role.")
                context[column], self.uses[column] = self._labels(column), "context"
            elif (factor := calendar_factor(name)) is None:
                known = [*self.table.frame.columns, *FACTORS]
                raise LikemindError(f"{self.table.name}: {unknown_name('context', name, known)}")
            elif self._records.time is None:
                raise LikemindError(
                    f"The context {name!r} needs times, and {self.table.name} has none."
                )
            else:
                context[factor] = calendar_context(factor, self._records.time)
        return context

    def _labels(self, name: str) -> Coded:
        return labels(self.table, name).compacted(self._records.usable)

    def _use_extra_columns(self) -> None:
        user, item = (self._catalogues[role].ids.codes for role in ("user", "item"))
        of_items = {self.roles.get("title"), self.roles.get("category")}
        taken = {*self.roles.values(), *self.uses} - of_items
        for name in self.table.frame.columns:
            if name in taken or self.table.frame[name].dtype.is_nested():
                continue
            if name not in of_items and not extra_columns.is_candidate(self.table, name):
                continue
            column = self._labels(name)
            use: str | None = "item"
            if name not in of_items:
                use = extra_columns.described(name, column, user, item, self._records.rating)
            if use == "context" and self._options.context is None:
                self._context[name], self.uses[name] = column, use
            elif use is not None and (catalogue := self._catalogues.get(use)):
                values = extra_columns.commonest(column, catalogue.ids.codes, len(catalogue.listed))
                table = Table.of(values.to_frame(name), self.table.name, from_file=False)
                if (typed := catalogue.typed(table, name)) is not None:
                    catalogue.add(typed)
                    self.uses[name] = use

    def _drop_identifying(self) -> None:
        users = self._catalogues["user"]
        for name in filter(None, map(extra_columns.identifying, users.attributes)):
            users.attributes = users.attributes.drop(name)
            users.derived = [each for each in users.derived if each != name]
            self.uses.pop(name, None)
            self._notes.append(f"Left out {name}, as a personal detail.")

    def _rows(self, types: Sequence[str]) -> tuple[Interactions, dict[str, tuple[str, ...]]]:
        """The sorted rows without superseded ratings, and the values of each context factor."""
        users, items = (self._catalogues[role].ids for role in ("user", "item"))
        rows = self._records.interactions(users.codes, items.codes)
        if context := self._context:
            rows = replace(rows, context=np.column_stack([each.codes for each in context.values()]))
        rows = rows.sorted(with_arrival=True)
        # Context that follows from the time does not make a second rating a new occasion.
        recorded = [name in self.uses for name in context]
        rows = self._records.without(rows, rows.superseded(recorded))
        # An export that lists the newest first puts a return before its purchase of the same day.
        rows = rows.with_last(rows.undoings(types))
        return rows, {name: tuple(coded.values) for name, coded in context.items()}

    def _note_unknown_types(self, unweighted: list[str]) -> None:
        if unknown := [name for name in unweighted if not is_known_type(name)]:
            option = f"weights={ {unknown[0]: 2} }"
            if self.table.from_file:
                option = self.table.option("weight", f"{unknown[0]}=2")
            self._notes.append(
                f"Unknown event types weigh 1, like a view: {listed(unknown)}. "
                f"Set a weight with {option}."
            )

    def _note_stray_dates(self) -> None:
        if (times := self.contents.rows.time) is None:
            return
        span = self.contents.start_time, self.contents.end_time
        if strays := np.count_nonzero(times < span[0]) + np.count_nonzero(times > span[1]):
            first, last = np.array(span).astype("datetime64[s]").astype("datetime64[D]")
            self._notes.append(
                f"Kept {counted(int(strays), 'row')} dated far outside {first} to {last}, "
                "which counts as the span of the data."
            )

    def _note_doubts(self) -> None:
        for role, catalogue in self._catalogues.items():
            self._notes.extend(catalogue.notes)
            if doubtful := doubtful_ids(catalogue.ids.values):
                self._notes.append(f"Read as {role} ids, not as missing: {listed(doubtful)}.")
        self._notes.extend(extra_columns.hints(self.table, self.unused, self.roles))

    @property
    def unused(self) -> list[str]:
        used = {*self.roles.values(), *self.uses}
        return [
            column.name
            for column in self.table.frame
            if column.name not in used and column.null_count() < len(column)
        ]

    def _warnings(self) -> list[str]:
        total = sum(self.rejected.counts().values())
        losses = f"Set aside {counted(total, 'row')}: {self.rejected.summary()}." if total else None
        guesses = (table.warning for table in (self.table, *self._attribute_tables))
        return [*filter(None, [losses, *self._records.warnings, *guesses])]

    def _all_notes(self, context: Iterable[str]) -> tuple[str, ...]:
        """How the table was read in one note, and then a note for each thing to know."""
        roles = ", ".join(
            f"{role}={'column ' * name.isdecimal()}{name}" for role, name in self.roles.items()
        )
        others = [(name, use) for name, use in self.uses.items() if name not in self.roles.values()]
        groups = {
            "context": list(context),
            "user attributes": [name for name, use in others if use == "user"],
            "item attributes": [name for name, use in others if use == "item"],
            "attributes from": [table.name for table in self._attribute_tables],
            "not used": self.unused,
        }
        clauses = [f"{label}: {listed(names)}" for label, names in groups.items() if names]
        reading = f"Read {self.table.name} with {'; '.join([roles, *clauses])}."
        tables = (self.table, *self._attribute_tables)
        of_readers = dict.fromkeys(note for table in tables for note in table.notes)
        return (reading, *self._warnings(), *self._notes, *of_readers)
