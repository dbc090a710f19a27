"""Many stories about GPUs, told to `promtool test rules` in one run.

A story's series are written one value a minute. `3*5` is five minutes of 3, `-` is a scrape without
the series, and `_` is a minute in which Prometheus stored nothing. The last value goes on for good.
"""

import json
import re
import subprocess
from dataclasses import dataclass

MINUTES = 70


@dataclass
class Story:
    # (metric, labels, values). `@` in a label stands for the story's own name.
    series: list
    # Each alert's labels, less those that are not in `by`, and for how many minutes it fires.
    alerts: list
    by: str = "alertname, xid, seen_at"


def expand(values):
    minutes = []
    for word in str(values).split():
        value, _, times = word.partition("*")
        minutes += [value] * int(times or 1)
    minutes += minutes[-1:] * (MINUTES - len(minutes))
    return " ".join("stale" if value == "-" else value for value in minutes)


def _selector(labels, name):
    return "{" + ",".join(f'{k}="{v}"'.replace("@", name) for k, v in labels.items()) + "}"


def tell(promtool, folder, rules, stories, every="1m", timed=True):
    """What promtool has against each story, by its title. It ignores a group's own interval."""
    names = {title: f"s{number}" for number, title in enumerate(stories)}
    series, checks = [], []
    for title, story in stories.items():
        name = names[title]
        series += [
            {"series": metric + _selector({**labels, "cluster": name}, name), "values": expand(at)}
            for metric, labels, at in story.series
        ]
        faults = f'cluster="{name}", alertstate="firing", alertname!="NodewardHeartbeat"'
        fired = f"count_over_time(ALERTS{{{faults}}}[2h])"
        kept = f"by ({story.by})" if story.by else "without (cluster, alertstate)"
        checks.append(
            {
                "expr": f"{'sum' if timed else 'group'} {kept} ({fired})",
                "eval_time": f"{MINUTES - 1}m",
                "exp_samples": [
                    {"labels": _selector(labels, name), "value": minutes if timed else 1}
                    for labels, minutes in story.alerts
                ],
            }
        )
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (folder / "rules.json").write_text(json.dumps(rules))
    tests = {"rule_files": ["rules.json"], "evaluation_interval": every, "tests": [test]}
    (folder / "test.json").write_text(json.dumps(tests))
    argv = [promtool, "test", "rules", "test.json"]
    done = subprocess.run(
        argv, cwd=folder, capture_output=True, text=True, timeout=200, check=False
    )
    output = done.stdout + done.stderr
    complaints = dict(re.findall(r'cluster=\\"(s\d+)\\".*\n(\s+exp:.*\n\s+got:.*)', output))
    # Anything else, such as a rule that cannot be evaluated, fails every story.
    assert bool(done.returncode) == bool(complaints), output
    return {title: complaints.get(name, "") for title, name in names.items()}
