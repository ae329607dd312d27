"""Lists and audiences for all of a store's users at once, as the service would give them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.progress import Progress
from likemind.placements.requests import audience_frame
from likemind.service.config import Config
from likemind.service.deployment import Deployment
from likemind.service.paging import PageRequest
from likemind.service.releases import Release, Releases, digest_of, model_folder
from likemind.service.user_state import UserState, queries_for, user_state
from likemind.store.feed import Feed
from likemind.store.store import EventStore
from likemind.zoo import load_model

_USERS_AT_ONCE = 1000


def deployment_of(store: EventStore, model: Path | None, folder: Path | None) -> Deployment | None:
    """A model file, or else the store's live release if it has one, with all later changes."""
    root = model_folder(Config("", model_folder=folder), store)
    records = [(each, each.read()) for each in Releases.under(root, store)]
    if model is not None:
        loaded, digest = load_model(model, memory_map=True), digest_of(model)
        kept = (each for _, record in records for each in record.releases.values())
        if (release := next((each for each in kept if each.digest == digest), None)) is None:
            seen = store.snapshot().covered_by(loaded.data)
            release = Release(file=model.name, spec="", position=seen, since=seen, is_given=True)
    elif len(live := [(at, each.live) for at, each in records if each.live]) == 1:
        [(releases, release)] = live
        loaded = releases.load(release)
    elif live:
        names = "".join(f"\n  {at.folder}" for at, _ in live)
        raise LikemindError(f"{root} has several live releases. Use --model-folder.{names}")
    else:
        return None
    with Feed(store) as feed:
        return Deployment(release, loaded, feed)


class Batch:
    """A deployment's users as they are now. It leaves the deployment as it is."""

    def __init__(
        self, deployment: Deployment, store: EventStore, named: Sequence[str] | None = None
    ) -> None:
        self.deployment, self._states = deployment, dict[str, UserState]()
        data, position = deployment.model.data, deployment.release.position
        with Feed(store) as feed:
            changed = sorted(feed.changed_users(position)) if named is None else list(named)
            with Progress("Reading the latest events", len(changed)) as progress:
                for start in range(0, len(changed), _USERS_AT_ONCE):
                    part = changed[start : start + _USERS_AT_ONCE]
                    for user, update in feed.updates(part, position, data.users).items():
                        self._states[user] = user_state(data, deployment.code(user), update)
                    progress.advance(len(part))
            users = named or dict.fromkeys([*data.users.ids.cast(pl.String), *changed])
            nobody = {user for user in users if _is_nobody(self._state(user))}
            # Someone who is named and was never seen still gets a list.
            gone = nobody if named is None else feed.erased(0).among(nobody)
        texts = pl.Series([user for user in users if user not in gone], dtype=pl.String)
        numbers = texts.cast(data.users.ids.dtype, strict=False)
        self.users = numbers if numbers.cast(pl.String).equals(texts) else texts

    def lists(self, users: pl.Series | None, request: PageRequest) -> pl.DataFrame:
        """As `Model.recommend` gives them. None is one person who is known by the request."""
        users = pl.Series([None], dtype=self.users.dtype) if users is None else users
        catalogue, frames = self.deployment.catalogue, []
        item_type = pl.String() if request.among else catalogue.items.ids.dtype
        columns = {
            "user": users.dtype,
            "item": item_type,
            "rank": pl.Int32(),
            "score": pl.Float32(),
        }
        schema = pl.Schema(columns | {"source": pl.String()})
        with Progress("Recommending", len(users)) as progress:
            for start in range(0, len(users), _USERS_AT_ONCE):
                part, rows = users[start : start + _USERS_AT_ONCE].to_list(), []
                states = (None if user is None else self._state(str(user)) for user in part)
                lists = self.deployment.lists([(state, request) for state in states])
                for user, ranked in zip(part, lists, strict=True):
                    if isinstance(ranked, Exception):
                        raise ranked
                    ranks = enumerate(ranked.entries[: ranked.length(request)], 1)
                    rows += [(user, id_, rank, score, by) for rank, (_, score, by, id_) in ranks]
                frames.append(pl.DataFrame(rows, schema, orient="row", strict=False))
                progress.advance(len(part))
        return pl.concat([schema.to_frame(), *frames])

    def audience(self, item: str, n: int, request: PageRequest) -> pl.DataFrame:
        """As `Model.audience` gives it."""
        data, places = self.deployment.model.data, defaultdict(list)
        states = [self._state(user) for user in self.users.cast(pl.String)]
        for place, state in enumerate(states):
            places[state.group].append(place)
        groups = [
            replace(queries_for(data, members), unknown_items=[each.new_items for each in members])
            for members in ([states[place] for place in group] for group in places.values())
        ]
        users = self.users.gather(np.array([at for each in places.values() for at in each], int))
        ruled = self.deployment.placement(request)
        return audience_frame(ruled, item, n, users, groups, request.repeats)

    def _state(self, user: str) -> UserState:
        return self._states.get(user) or UserState(self.deployment.code(user))


def _is_nobody(state: UserState) -> bool:
    """As is a deleted user, and a visitor who has since logged in."""
    return (
        state.code < 0 and state.rows is None and state.attributes is None and not state.new_items
    )
