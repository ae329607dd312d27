import likemind as lm


def rating_job(spec):
    return lambda train, test: lm.model(spec).fit(train).predict(test["user"], test["item"])


def list_job(spec):
    def run(train, _test):
        lists = lm.model(spec).fit(train[["user", "item"]]).recommend(n=10)
        return lists.select("user", "item", "rank")

    return run


user_knn = rating_job("user-knn-classic:k=40,similarity=centered-cosine,estimator=centered")
item_knn = rating_job("item-knn-classic:k=40,similarity=centered-cosine,estimator=centered")
mf = rating_job("mf:factors=64")
bayesian_fm = rating_job("bayesian-fm:factors=10,iterations=100,implicit=false,attributes=false")
item_knn_lists = list_job("item-knn-classic:k=100,similarity=cosine")
ials = list_job("ials:factors=64,iterations=15")
ease = list_job("ease-classic:regularization=500")
rp3beta = list_job("rp3beta")
slim = list_job("slim")
bpr = list_job("bpr:factors=64,iterations=50")
