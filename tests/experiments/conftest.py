import pytest

import likemind as lm


@pytest.fixture(scope="session")
def ratings():
    return lm.load("demo:kind=ratings,rows=5k,users=150,items=100")


@pytest.fixture
def fits(monkeypatch):
    """Every model that is fitted during the test, in order."""
    fitted, fit = [], lm.Model.fit

    def recording_fit(model, data):
        fitted.append(model)
        return fit(model, data)

    monkeypatch.setattr(lm.Model, "fit", recording_fit)
    return fitted
