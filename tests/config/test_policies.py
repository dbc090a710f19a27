"""Policy files as people write them."""

import json
import re
import time

import pytest
import yaml

from nodeward.config.loading import load_policies
from nodeward.errors import ConfigError
from nodeward.model.fields import parse_duration, share_of

POLICY = """\
apiVersion: nodeward.dev/v1
kind: NodeHealer
metadata: {name: gpu}
spec:
  nodeSelector:
    matchLabels: {pool: gpu}
  unhealthyConditions:
    - type: GPUDeviceLost  # die Karte ist weg, 显卡丢失
      durationTime: 1h30m
      priority: 80
  nodeHealingPolicy:
    maxHealConcurrency: 2
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "policy.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_policies([file])

    return load


def test_what_is_left_out_has_its_default(load):
    spec = load(POLICY)["gpu"]
    assert spec.conditions["GPUDeviceLost"].act_after == 5400
    assert not spec.conditions["GPUTempError"].acts
    budgets = spec.node_healing_policy
    assert (budgets.max_heal_nodes_per_hour, budgets.max_heal_nodes_per_day) == (5, 20)
    assert [budgets.unavailable_limit(size) for size in (4, 101)] == [2, 21]
    assert (spec.timeouts.drain, spec.timeouts.approval, spec.verify.stable_for) == (
        1800,
        14400,
        120,
    )


@pytest.mark.parametrize(
    "content",
    [
        POLICY.encode("utf-8-sig"),
        POLICY.encode("utf-16"),
        POLICY.replace("\n", "\r\n"),
        POLICY.replace("\n", " \t\n"),
        f"---\n# nothing\n---\n{POLICY}...\n---\n",
        POLICY + "  timeouts:\n",
        json.dumps(yaml.safe_load(POLICY), indent="\t"),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(POLICY)]}),
    ],
    ids=["bom", "utf-16", "crlf", "trailing-tab", "empty-documents", "empty-key", "json", "list"],
)
def test_other_spellings_give_the_same_policy(load, content):
    assert load(content) == load(POLICY)


def test_several_policies_may_share_a_file_or_a_folder(load, tmp_path):
    assert list(load(f"{POLICY}---\n{POLICY.replace('name: gpu', 'name: b')}")) == ["gpu", "b"]
    (tmp_path / "z.yml").write_text(POLICY.replace("name: gpu", "name: c"))
    assert list(load_policies([tmp_path])) == ["gpu", "b", "c"]


def test_label_values_stay_as_they_were_typed(load):
    spec = load(POLICY.replace("{pool: gpu}", "{a: true, b: 1.10, c: no, d: 010}"))["gpu"]
    assert spec.node_selector.match_labels == {"a": "true", "b": "1.10", "c": "no", "d": "010"}


def test_a_list_that_is_all_commented_out_does_not_mean_every_fault(load):
    with pytest.raises(ConfigError, match="unhealthyConditions: it must be a list"):
        load(re.sub(r"(?m)^(    - type|      )", r"#\1", POLICY))


def test_a_tencent_manifest_loads(load):
    manifest = POLICY.replace("nodeward.dev/v1", "node.healing.tke.cloud.tencent.com/v1")
    manifest += "  machineHealingTemplate: {kind: MachineHealingTemplate, name: default}\n"
    assert load(manifest)["gpu"].node_healing_policy.max_heal_concurrency == 2


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (
            "maxHealConcurrency",
            "maxHealConcurency",
            ":12: spec.nodeHealingPolicy.maxHealConcurency: unknown key "
            '(did you mean "maxHealConcurrency"?). Allowed: ',
        ),
        (
            "GPUDeviceLost",
            "GpuDeviceLoss",
            '[0].type: "GpuDeviceLoss" is not a fault type (did you mean "GPUDeviceLost"?)',
        ),
        ("1h30m", "300", ':9: spec.unhealthyConditions[0].durationTime: "300" is not a duration'),
        ("priority: 80", "priority: 101", "must be at most 100"),
        ("priority: 80", "priority: high", 'must be a whole number, not "high"'),
        ("priority: 80", "approve: [rebot]", 'did you mean "reboot"'),
        ("priority: 80", "cordonAfter: 2h", "may not be longer than durationTime"),
        ("priority: 80", "durationTime: 1m", ":10: durationTime is given twice, first on line 9"),
        ("      priority: 80", "    - type: GPUDeviceLost", "more than once"),
        ("      priority: 80", "\tpriority: 80", "Indent with spaces"),
        ("maxHealConcurrency: 2", "maxUnavailable: 0.2", "neither a count"),
        ("{pool: gpu}", "{}", "an empty selector"),
        (
            "matchLabels: {pool: gpu}",
            "matchExpressions: [{key: a, operator: In}]",
            "needs at least one",
        ),
        (
            "  nodeSelector:\n    matchLabels: {pool: gpu}\n",
            "",
            "nodeSelector: this key is required",
        ),
        ("spec:", "spec:\n  dryRun:", "dryRun: it must be true or false, not empty"),
        ("spec:", "spec:\n  dryRun: !!bool flase", "this is not YAML"),
        ("kind: NodeHealer", "kind: Pod", "Allowed: NodeHealer"),
        (
            "  nodeHealingPolicy",
            f"---\n{POLICY}---\n  nodeHealingPolicy",
            '"gpu" is already used by',
        ),
        (POLICY, "# nothing\n", "holds no policy"),
        (POLICY, "a: &a [*a]", "refers to itself"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, old, new, complaint):
    with pytest.raises(ConfigError, match=r"policy\.yaml") as raised:
        load(POLICY.replace(old, new))
    assert complaint in str(raised.value)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1.5h", 5400), ("1h 30m", 5400), ("250ms", 0.25), ("1w2d", 777600)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-5m", "5M", "m", "5 minutes", "1e9h", "99999w"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match=r"not a duration|too long"):
        parse_duration(text)


def test_a_share_does_not_round_up_a_whole_number():
    assert share_of("7%", 100, round_up=True) == 7


def aliases(first, form):
    """Ten lines that stand for a billion values."""
    lines = (f"k{n}: &a{n} {form % ', '.join([f'*a{n - 1}'] * 10)}" for n in range(1, 10))
    return "\n".join([f"k0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (aliases("x", "[%s]"), "aliases written out"),
        (aliases("{a: b}", "{<<: [%s]}"), "aliases written out"),
        (f"a: &a {'x' * 60_000}\nb: [{'*a,' * 100}]", "aliases written out"),
        ("a: &a [*a]", "refers to itself"),
        ("a: " + "[" * 100_000, "nested"),
        ("[" * 100_000, "nested"),
        ("? [a, b]\n: c", "a key must be text"),
        ("#" * 2**21, "larger than 1 MiB"),
        ("a:" + " " * 100_000 + "b", "unknown key"),
        (POLICY.replace("1h30m", "1" * 60_000), "durationTime"),
        (POLICY + "".join(f"  key{n}: 1\n" for n in range(500)), "and 480 more"),
        (POLICY.replace("name: gpu", r'name: "\ud83d"'), "half of a character"),
    ],
    ids=lambda given: given[:20],
)
def test_a_file_that_would_freeze_the_engine_is_refused_at_once(load, content, complaint):
    began = time.process_time()
    with pytest.raises(ConfigError, match=complaint) as refusal:
        load(content)
    assert time.process_time() - began < 1
    assert len(str(refusal.value)) < 25_000


def test_aliases_work(load):
    twice = POLICY.replace("{pool: gpu}", "&ours {pool: gpu}").replace(
        "priority: 80", "matchers: [{matchLabels: {<<: *ours, team: a}}]"
    )
    (matcher,) = load(twice)["gpu"].conditions["GPUDeviceLost"].matchers
    assert matcher.match_labels == {"pool": "gpu", "team": "a"}


def test_an_emoji_that_json_has_escaped_is_one_character(load):
    policy = yaml.safe_load(POLICY.replace("pool: gpu", "pool: 🔥"))
    assert load(json.dumps(policy))["gpu"].node_selector.match_labels == {"pool": "🔥"}
    with pytest.raises(ConfigError, match='"gpu🔥" is not a name'):
        load(json.dumps(policy | {"metadata": {"name": "gpu🔥"}}))
