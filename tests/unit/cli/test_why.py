from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from muster.cli import why


@pytest.mark.parametrize(("age_seconds", "message"), [(0, "Needs 4 GPUs"), (60, "")])
def test_it_waits_for_the_reason_only_of_work_that_has_just_begun_to_wait(monkeypatch, age_seconds, message):
    since = datetime.now(UTC) - timedelta(seconds=age_seconds)
    answers = (
        SimpleNamespace(phase=phase, phase_updated_at=since, deleted_at=None, explanation=None, phase_message=text)
        for phase, text in [("Creating", ""), ("Pending", ""), ("Pending", "Needs 4 GPUs")]
    )
    monkeypatch.setattr(why, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(why, "connect", lambda: None)
    monkeypatch.setattr(why, "find_workload_or_evicted", lambda *_: next(answers))
    assert why._with_reason(None, "team", "job").phase_message == message
