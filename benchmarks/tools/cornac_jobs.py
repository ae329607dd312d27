import os

from cornac.data import Dataset
from cornac.models import MF, ItemKNN, UserKNN


def rating_job(kind, **settings):
    def run(train, test):
        data = Dataset.from_uir(list(train.itertuples(index=False, name=None)))
        model = kind(verbose=False, num_threads=os.cpu_count(), **settings).fit(data)
        users, items = data.uid_map, data.iid_map
        return [
            float(model.rate(users[user], items[item]))
            if user in users and item in items
            else data.global_mean
            for user, item in test.to_numpy().tolist()
        ]

    return run


user_knn = rating_job(UserKNN, k=40, similarity="cosine", mean_centered=True)
item_knn = rating_job(ItemKNN, k=40, similarity="cosine", mean_centered=True)
mf = rating_job(MF, k=64)
