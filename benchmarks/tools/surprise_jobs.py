from surprise import SVD, Dataset, KNNWithMeans, Reader


def rating_job(kind, **settings):
    def run(train, test):
        data = Dataset.load_from_df(train, Reader(rating_scale=(1, 5))).build_full_trainset()
        model = kind(verbose=False, **settings).fit(data)
        return [model.predict(user, item).est for user, item in test.to_numpy().tolist()]

    return run


user_knn = rating_job(KNNWithMeans, k=40, sim_options={"name": "pearson", "user_based": True})
item_knn = rating_job(KNNWithMeans, k=40, sim_options={"name": "pearson", "user_based": False})
mf = rating_job(SVD, n_factors=64, random_state=0)
