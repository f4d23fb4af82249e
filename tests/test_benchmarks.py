from contextlib import nullcontext
from xml.etree import ElementTree

import pytest

from benchmarks.__main__ import measure
from benchmarks.measures import Plan
from benchmarks.report import write_docs
from benchmarks.results import Figure, Results
from tests.support.forks import Forked


def figure(bide, baseline, **more):
    return Figure(title="A < B", unit="ms", bide=bide, against="C", baseline=baseline, **more)


def forked(command, cwd, env, stdout, stderr):
    return Forked(command[1:], cwd, env, stdout.name, stderr.name)


async def test_the_agents_still_run_and_every_sample_is_kept(temporal_address, tmp_path, monkeypatch):
    # No figure counts here, so the rig needs no server or interpreters of its own.
    monkeypatch.setattr("benchmarks.rig.shared_server", lambda _: nullcontext(temporal_address))
    monkeypatch.setattr("psutil.Popen", forked)

    results = await measure(["latency"], Plan(warm_ups=0, answers=2), tmp_path / "results.json")

    assert [(len(each.bide), len(each.baseline)) for each in results.figures] == [(2, 2)] * 4
    assert Results.model_validate_json((tmp_path / "results.json").read_text()) == results


@pytest.mark.parametrize(
    ("bound", "target", "met"),
    [
        ("at most", 2, True),
        ("at most", 1.9, False),
        ("at least", 2.1, False),
        ("under", 2, False),
        ("above", 2, False),
        ("above", 1.9, True),
    ],
)
def test_a_target_is_judged_by_the_ratio_of_medians(bound, target, met):
    assert figure([2, 4, 900], [1, 2, 3], bound=bound, target=target).met is met


def test_drift_that_slows_both_sides_of_a_round_adds_no_spread():
    assert figure([2, 20, 200], [1, 10, 100]).spread == (2, 2)
    assert figure([1, 2, 3], [1, 1, 1]).spread == (1, 3)
    assert figure([2], [1]).spread is None


def test_publishing_replaces_only_the_results(tmp_path):
    (tmp_path / "images").mkdir()
    page = tmp_path / "performance.md"
    page.write_text("Before\n<!-- results -->\nstale\n<!-- /results -->\nAfter\n")

    write_docs(Results(setting="Here.", figures=[figure([3], [2], target=1.15)]), page)

    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("After\n") and "stale" not in text
    assert "| A < B | 3 ms | C: 2 ms | 1.50 | 1 | at most 1.15: **missed** |" in text
    assert "A < B" in ElementTree.parse(tmp_path / "images" / "performance.svg").getroot().itertext()
