from lenskit import batch
from lenskit.als import BiasedMFScorer, ImplicitMFScorer
from lenskit.data import ItemListCollection, from_interactions_df
from lenskit.knn import EASEScorer, ItemKNNScorer, UserKNNScorer
from lenskit.pipeline import predict_pipeline, topn_pipeline

NAMES = {"user": "user_id", "item": "item_id"}


def rating_job(kind, **settings):
    def run(train, test):
        pipeline, test = predict_pipeline(kind(**settings)), test.rename(columns=NAMES)
        pipeline.train(from_interactions_df(train.rename(columns=NAMES)))
        scores = batch.predict(pipeline, ItemListCollection.from_df(test, ["user_id"])).to_df()
        return test.merge(scores, how="left")["score"].clip(1, 5)

    return run


def list_job(kind, **settings):
    def run(train, _test):
        data = from_interactions_df(train[list(NAMES)].rename(columns=NAMES))
        pipeline = topn_pipeline(kind(**settings))
        pipeline.train(data)
        lists = batch.recommend(pipeline, data.users.ids(), n=10).to_df()
        return lists[["user_id", "item_id", "rank"]]

    return run


user_knn = rating_job(UserKNNScorer, max_nbrs=40)
item_knn = rating_job(ItemKNNScorer, max_nbrs=40)
mf = rating_job(BiasedMFScorer, embedding_size=64)
item_knn_lists = list_job(ItemKNNScorer, max_nbrs=100, save_nbrs=100, feedback="implicit")
ials = list_job(ImplicitMFScorer, embedding_size=64, epochs=15, weight=1)
ease = list_job(EASEScorer, regularization=500)
