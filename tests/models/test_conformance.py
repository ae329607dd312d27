"""Runs the conformance suite over every built-in model, and over settings that take other paths."""

from likemind.models import conformance
from likemind.zoo import BUILT_IN

VARIANTS = (
    "mean:of=user",
    "mean:of=item",
    "popular:half_life=30",
    "user-knn:similarity=pearson,overlap=common,estimator=centered,neighbours=global",
    "user-knn:rank_by=rating",
    "item-knn:similarity=euclidean,estimator=mean,min_overlap=0,fallback=user-mean",
    "item-knn:rank_by=rating",
    "bayesian-fm:ordinal=true,iterations=30",
    "bayesian-fm:factors=20,iterations=20,implicit=false,attributes=false,time=false,context=false",
    "content:similarity=adjusted-cosine,neighbours=global,estimator=centered",
    "demographic:similarity=euclidean,own_item=false,estimator=mean",
    "upe:estimator=centered,overlap=common",
    "upe2:narrow_items=true,ungrouped=likeliest",
    "profile-rerank:base=mf,mode=prune",
    "frequentist:method=c-means,refine=0,measure=mae,estimate=median",
)

QUICKER = {
    "sasrec": "sasrec:epochs=1,factors=8,negatives=16,blocks=1",
    "auto": "auto:trials=2",
    "ranker": "ranker:trees=10",
}

for spec in (*(QUICKER.get(name, name) for name in BUILT_IN), *VARIANTS):
    globals()[f"Test[{spec}]"] = type(f"Test[{spec}]", (conformance.Conformance,), {"spec": spec})
