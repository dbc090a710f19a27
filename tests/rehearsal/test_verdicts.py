"""What a comparison of two policies concludes, and what its luck may not depend on."""

import json

import pytest

from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.verdict import Runs, verdict
from tests.builders import ECC, LOST, spec
from tests.rehearsal.kit import fault, nodeward, run, write_policy


def rehearsed(folder, rows, *flags):
    (folder / "trace.csv").write_text("\n".join(["node,fault,start,end,gpu", *rows]))
    return nodeward("rehearse", folder / "trace.csv", "--nodes", 100, *flags)


def test_a_policy_that_leaves_faulty_nodes_at_work_does_not_win(tmp_path):
    tight = write_policy(tmp_path / "tight.yaml", budget={"maxUnavailable": "1%"})
    flags = "--policy", tight, "--policy", write_policy(tmp_path / "loose.yaml"), "--run-on", "1d"
    rows = [f"n{n},{ECC},2026-02-01 1{n}:00" for n in range(3)]
    result = json.loads(rehearsed(tmp_path, rows, *flags, "--json"))
    assert result["policies"][0]["gpuHoursLost"] < result["policies"][1]["gpuHoursLost"] / 2
    (found,) = result["verdicts"]
    assert (found["better"], found["wins"]) == ("loose", [0, 6])
    key = "nodeHealingPolicy.maxUnavailable"
    assert found["differences"] == [{"key": key, "values": ["1%", "100%"]}]
    assert "hours longer for maxUnavailable" in " ".join(found["sentences"])
    once = rehearsed(tmp_path, rows, *flags, "--seeds", 1)
    assert "loose is ahead of tight, but that may be chance" in once


@pytest.mark.parametrize(
    ("costs", "better", "words"),
    [
        ([90] * 6, "b", "b does better than a"),
        ([110] * 6, "a", "a does better than b"),
        ([50] * 5 + [101], None, "b is ahead of a, but that may be chance"),
        ([90] * 5, None, "may be chance"),
        ([90] * 15 + [101] * 3, "b", "b does better"),
        ([100.01] * 6, None, "equally well"),
    ],
)
def test_only_a_difference_that_holds_over_the_seeds_is_beyond_chance(costs, better, words):
    figures, policy = run([fault("n")]).totals.figures(), Spec.model_validate(spec())

    def runs(label, lost):
        return Runs(label, policy, [figures.model_copy(update={"gpu_hours_lost": n}) for n in lost])

    found = verdict(runs("a", [100] * len(costs)), runs("b", costs), Assumptions())
    assert (found.better, words in found.sentences[0]) == (better, True)


def test_a_key_that_repeats_a_default_is_no_difference():
    figures = [run([fault("n")]).totals.figures()]
    given = [{"type": LOST}, {"type": ECC}], [{"type": LOST, "durationTime": "300s"}]
    one, other = (
        Runs("", Spec.model_validate(spec(unhealthyConditions=its)), figures) for its in given
    )
    (found,) = verdict(one, other, Assumptions()).differences
    assert (found.key, found.values[1]) == (f"unhealthyConditions.{ECC}", "only reported")


def test_the_luck_depends_on_no_spelling_and_on_no_order_of_rows(tmp_path):
    def figures(rows):
        (policy,) = json.loads(rehearsed(tmp_path, rows, "--json"))["policies"]
        return {key: value for key, value in policy.items() if not key.startswith("worst")}

    rows = [f"gpu-{n % 4},{LOST},2026-02-0{1 + n // 2} 10:00,,gpu-a" for n in range(6)]
    # The same fault again, with an end so early that it would pass by itself.
    rows.append(f"gpu-0,{LOST},2026-02-01 10:00,2026-02-01 10:01,gpu-a")
    expected = figures(rows)
    assert figures(rows[::-1]) == expected
    assert (
        figures([row.upper() if n % 2 else row.lower() for n, row in enumerate(rows)]) == expected
    )
    assert figures([row.replace("gpu-", "host") for row in rows]) == expected
