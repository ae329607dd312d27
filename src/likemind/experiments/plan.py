"""From what was asked to what will run. Bad input is refused here, before any long work."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from likemind._core.errors import LikemindError
from likemind._core.settings import Settings, setting
from likemind._core.specs import expand_spec, format_spec
from likemind.data.bots import without_bots
from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric, by_ranking, parse_metric
from likemind.evaluation.placements import PlacementJudge
from likemind.evaluation.protocol import Protocol, choose_protocol, default_metrics
from likemind.evaluation.splits import Given, Holdout, KFold, Users
from likemind.evaluation.temporal import Sessions
from likemind.evaluation.trec import read_run
from likemind.experiments.lineup import (
    MOST_ROWS,
    MOST_TEST_USERS,
    TOO_SLOW,
    default_lineup,
    sample_of_users,
)
from likemind.experiments.tuning import variant
from likemind.models.base import Model
from likemind.models.baselines import Popular
from likemind.models.needs import ORDER, RATINGS
from likemind.models.registry import model_class
from likemind.placements.assortment import is_shop
from likemind.placements.custom import RuledPlacement
from likemind.placements.definitions import EVERYWHERE, read_definitions

BASELINES = {"rating": ("mean", "bias"), "list": ("popular", "random")}
_SHUFFLED = "It predicts what comes next, which a shuffled split does not test (--split last)."


class Options(Settings):
    """An experiment's choices other than its data and models."""

    split: str | None = setting(None, "A split's spec. By default, one that suits the data.")
    metrics: tuple[str, ...] = setting((), "The first of each kind ranks the models.")
    tune: int = setting(0, "Trials for each model in each fold.", ge=0)
    seed: int = setting(0, "Seeds the split, the tuner and any sample.", ge=0, lt=2**32)
    threshold: float | None = setting(None, "A rating above it is relevant.")
    repeats: bool | None = setting(None, 'Lists are "buy again" (true) or "discover" (false).')
    events: tuple[str, ...] = setting((), "The only event types that make an item relevant.")
    lists_per: Literal["user", "context"] = setting("user", "For whom a list is made.")
    test_users: int | None = setting(None, "Judge a sample of this many users in each fold.", ge=1)
    sample: int | None = setting(None, "Use random users with about this many rows.", ge=1)
    seeds: int = setting(1, "Repeat every fold with this many successive seeds.", ge=1, le=100)
    trec: bool = setting(False, "Keep the test lists and the truth, to write as TREC files.")
    runs: tuple[Path, ...] = setting((), "Outside tools' TREC run files, to score as models.")
    rules: tuple[str, ...] = setting((), "Rules for every placement, to see what they cost.")
    placements: Path | None = setting(None, "A TOML file of a shop's own placements, to judge too.")


class RunFile(Model):
    """An outside tool's lists, read from a TREC run file."""

    class File(Settings):
        path: Path

    settings: File

    def __init__(self, /, **settings: object) -> None:
        self.name = f"run:{settings['path']}"  # type: ignore[misc]  # each is a family of its own
        super().__init__(**settings)


class Candidate(NamedTuple):
    label: str  # the spec as it was written
    model: Model  # not fitted
    lists: bool = True  # whether its lists are judged

    @property
    def summary(self) -> str:
        return (type(self.model).__doc__ or "").strip().partition("\n")[0]

    @property
    def is_baseline(self) -> bool:
        return any(self.model.name in names for names in BASELINES.values())


@dataclass(frozen=True)
class Plan:
    whole_data: Dataset
    data: Dataset  # the same, or a sample of its users
    test: Dataset | None
    options: Options
    protocol: Protocol
    folds: int  # over all seeds
    metrics: list[Metric]
    candidates: list[Candidate]
    named: bool  # whether the models were asked for, or are the default line-up
    # These three are as in `Results`.
    choices: list[str]
    shortcuts: list[str]
    left_out: dict[str, str]
    refused: dict[str, str]  # a model that was asked for and cannot run, and why
    judge: Callable[[Fold], PlacementJudge] | None  # if placements are judged too

    @property
    def has_lists(self) -> bool:
        return any(metric.k for metric in self.metrics)

    @property
    def has_ratings(self) -> bool:
        return not all(metric.k for metric in self.metrics)


def expand_models(models: Sequence[str | Model]) -> list[Candidate]:
    """One candidate for each point of each grid."""
    candidates: dict[str, Candidate] = {}
    for candidate in (point for model in models for point in _points(model)):
        namesake = candidates.setdefault(candidate.label, candidate)
        if type(namesake.model) is not type(candidate.model):
            raise LikemindError(
                f"Two kinds of model have the same spec, {candidate.label}. "
                "Give each class a name of its own."
            )
    return list(candidates.values())


def _points(model: str | Model) -> Iterator[Candidate]:
    if isinstance(model, Model):
        yield Candidate(model.spec, variant(model))
    elif isinstance(model, str):
        name, points = expand_spec(model)
        for point in points:
            label = model.strip() if len(points) == 1 else format_spec(name, point)
            yield Candidate(label, model_class(name)(**point))
    else:
        raise LikemindError(f"A model is a spec or an instance of likemind.Model, not {model!r}.")


def make_plan(
    whole: Dataset, models: Sequence[str | Model], options: Options, test: Dataset | None = None
) -> Plan:
    """Only a run without named models takes shortcuts of its own accord."""
    candidates = expand_models(models)
    metrics = _metrics(whole, options.metrics or default_metrics(whole))
    rows, whole = len(whole), without_bots(whole)
    data = _sampled(whole, options, has_limit=not models, has_test=test is not None)
    protocol = choose_protocol(
        data,
        test=test,
        test_users=options.test_users or (None if models else MOST_TEST_USERS),
        **options.model_dump(
            include={"split", "threshold", "repeats", "events", "lists_per", "seed"}
        ),
    )
    folds = protocol.count(data) * options.seeds

    choices = []
    if options.split is None and protocol.split is not None:
        choices.append(f"Split: {protocol.split.spec} (to choose, --split).")
    if not options.metrics:
        names = ", ".join(metric.name for metric in metrics)
        choices.append(f"Metrics: {names} (to choose, --metric).")
    left_out: dict[str, str] = {}
    if not models:
        specs, left_out = default_lineup(data, metrics, folds, protocol.relevance.repeats)
        if _is_shuffled(protocol, data):
            left_out |= {name: _SHUFFLED for name in specs if ORDER in model_class(name).needs}
            specs = [name for name in specs if name not in left_out]
        candidates = expand_models(specs)
        choices.append(f"Models: {', '.join(specs)} (to choose, -m).")

    for path in options.runs:
        read_run(path)  # a bad file is refused before any fit
        candidates.append(Candidate(f"run:{path}", RunFile(path=path)))
    refused = {c.label: why for c in candidates if (why := _refusal(c.model, data, metrics))}
    if refused and len(refused) == len(candidates):
        raise LikemindError(next(iter(refused.values())))
    runnable = [candidate for candidate in candidates if candidate.label not in refused]
    return Plan(
        whole_data=whole,
        data=data,
        test=test,
        options=options,
        protocol=protocol,
        folds=folds,
        metrics=metrics,
        candidates=_missing_baselines(metrics, candidates) + runnable,
        named=bool(models),
        choices=choices,
        shortcuts=list(_shortcuts(rows - len(whole), whole, data, left_out)),
        left_out=left_out,
        refused=refused,
        judge=_judge(data, protocol, options, metrics),
    )


def _is_shuffled(protocol: Protocol, data: Dataset) -> bool:
    """A set's own folds train on each other's test rows, so several cannot all look forward."""
    if isinstance(protocol.split, Given):
        return protocol.count(data) > 1
    return isinstance(protocol.split, KFold | Holdout | Users)


def _judge(
    data: Dataset, protocol: Protocol, options: Options, metrics: Sequence[Metric]
) -> Callable[[Fold], PlacementJudge] | None:
    """Placements are judged on a shop's data unless metrics are named, and always with rules."""
    possible = any(metric.k for metric in metrics) and not isinstance(protocol.split, Sessions)
    if not options.rules and options.placements is None:
        return PlacementJudge if possible and is_shop(data) and not options.metrics else None
    if not possible:
        raise LikemindError("Judging rules needs a metric for lists, and a split by user or time.")
    definitions, model = read_definitions(options.placements), Popular().fit(data)
    for name in {"for-you", *definitions} - {EVERYWHERE}:  # a faulty rule is refused here
        RuledPlacement.of(model, name, None, list(options.rules), definitions)
    return partial(PlacementJudge, rules=options.rules, definitions=definitions)


def _sampled(data: Dataset, options: Options, has_limit: bool, has_test: bool) -> Dataset:
    if has_test and options.sample:
        raise LikemindError("A sample needs a split. With test data, use test_users.")
    rows = options.sample or (MOST_ROWS if has_limit and not has_test else len(data))
    return sample_of_users(data, rows, options.seed)


def _shortcuts(
    bot_rows: int, whole: Dataset, data: Dataset, left_out: dict[str, str]
) -> Iterator[str]:
    if bot_rows:
        yield f"Left out {bot_rows:,} rows of users whose histories look like those of bots."
    if data is not whole:
        yield (
            f"Used a random {len(data) / len(whole):.1%} of the data: all {len(data):,} rows of "
            f"{data.has_history.sum():,} users (to choose, --sample). "
            "Figures on all of it will differ."
        )
    if slow := [name for name, reason in left_out.items() if reason == TOO_SLOW]:
        yield f"Left out as slow on this data: {', '.join(slow)} (to run one, -m)."


def _metrics(data: Dataset, names: Sequence[str]) -> list[Metric]:
    each_once = dict.fromkeys(name.strip() for name in ",".join(names).split(","))
    metrics = [parse_metric(name) for name in each_once]
    for metric in metrics:
        if metric.kind == "rating" and not data.has_ratings:
            for_lists = metric.name in ("precision", "recall")
            remedy = f"For lists, write {metric.name}@10." if for_lists else RATINGS.remedy
            raise LikemindError(f"{metric.name} needs ratings, and the data has none. {remedy}")
    return metrics


def _missing_baselines(metrics: Sequence[Metric], named: Sequence[Candidate]) -> list[Candidate]:
    labels = {candidate.label for candidate in named}
    names = [name for kind in by_ranking(metrics) for name in BASELINES[kind] if name not in labels]
    # `mean` scores all items alike, so its lists would only repeat those of `popular`.
    return [each._replace(lists=each.label != "mean") for each in expand_models(names)]


def _refusal(model: Model, data: Dataset, metrics: Sequence[Metric]) -> str | None:
    for need in model.unmet_needs(data):
        return f"{model.name} needs {need.name}, and the data has none. {need.remedy}"
    if not model.predicts_ratings and not any(metric.k for metric in metrics):
        return f"{model.name} makes lists and predicts no ratings. Add a metric such as ndcg@10."
    return None
