import sys

import pytest

from likemind._core import progress


@pytest.fixture
def long_work(monkeypatch):
    monkeypatch.delenv("LIKEMIND_QUIET", raising=False)
    monkeypatch.setattr(progress, "_TERMINAL_DELAY_SECONDS", -1)
    monkeypatch.setattr(progress, "_LOG_INTERVAL_SECONDS", -1)


def test_a_log_gets_plain_lines(long_work, capsys):
    assert list(progress.steps("Fitting", 4)) == [0, 1, 2, 3]
    assert capsys.readouterr() == ("", "Fitting: 25%\nFitting: 50%\nFitting: 75%\n")


def test_a_terminal_gets_a_bar_unless_quiet(long_work, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(progress.steps("Fitting", 4))
    assert "\rFitting  25% |" in capsys.readouterr().err
    monkeypatch.setenv("LIKEMIND_QUIET", "1")
    list(progress.steps("Fitting", 4))
    assert capsys.readouterr() == ("", "")
