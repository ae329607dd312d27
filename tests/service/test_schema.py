import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.service.helpers import PATIENCE, ok

schemathesis = pytest.importorskip("schemathesis")


def test_schemathesis_finds_no_server_error(serve, model_file, monkeypatch, tmp_path):
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance

    monkeypatch.chdir(tmp_path)
    api = serve(model_file=model_file)
    schema = schemathesis.openapi.from_dict(ok(api.get("/openapi.json")))
    operations = [each.ok() for each in schema.exclude(path="/retrain").get_all_operations()]
    assert len(operations) > 15
    # Writes come first, so that the other routes meet what they left.
    for operation in sorted(operations, key=lambda each: each.method.upper() != "PUT"):

        @settings(max_examples=15, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(st.one_of(map(operation.as_strategy, schemathesis.GenerationMode)))
        def call(case):
            case.call_and_validate(
                base_url=str(api.base_url),
                checks=[not_a_server_error, response_schema_conformance],
                timeout=PATIENCE,
            )

        call()
