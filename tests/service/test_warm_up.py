import pytest

import likemind as lm
from likemind.placements.placement import NAMES

SUBJECTS = {
    "similar": {"item": "sku-3"},
    "bought-together": {"item": "sku-3"},
    "cart": {"history": ["sku-1", "sku-2"]},
    "rerank": {"among": ["sku-1", "sku-9"]},
}


@pytest.mark.parametrize("spec", ["blend:models=item-knn+ials", "next-item"])
def test_no_request_loads_or_compiles_a_kernel(spec, shop, command, tmp_path, monkeypatch):
    lm.model(spec).fit(shop).save(tmp_path / "shop.model")
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")  # logs each kernel that is read or written
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    _, api = command("shop.model", "--no-retrain")
    log = tmp_path / "serve.log"
    at_start = log.read_text()
    assert "[cache]" in at_start

    bodies = [{"user": "u1", "placement": name, **SUBJECTS.get(name, {})} for name in NAMES]
    bodies += [{"user": "u1", "explain": True}, {"history": ["sku-1"]}, {"user": "nobody"}]
    answers = [api.post("/recommendations", json=body) for body in bodies]
    answers.append(api.post("/predictions", json=[{"user": "u1", "item": "sku-1"}]))
    answers += map(api.get, ["/items/sku-1/similar", "/users/u1/profile", "/rules"])
    assert {answer.status_code for answer in answers} == {200}
    assert "[cache]" not in log.read_text().removeprefix(at_start)
