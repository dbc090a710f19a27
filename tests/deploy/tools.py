"""helm, kubectl and docker-compose, each run with nothing of the user's settings."""

import asyncio
import json
import os
import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/nodeward"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
IMAGE = {"image": {"repository": "images.example.com/nodeward"}}


class Tool:
    def __init__(self, program, home, **environment):
        self._program, self._home = program, home
        self._environment = {"PATH": os.defpath, "HOME": str(home), **environment}

    async def __call__(self, *arguments, given=None, fails=False):
        """What it prints, or with `fails`, its complaint. `given` is its input, as JSON."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *map(str, (self._program, *arguments)),
            cwd=self._home,
            env={name: str(value) for name, value in self._environment.items()},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )
        try:
            said = await asyncio.wait_for(process.communicate(json.dumps(given).encode()), 60)
        finally:
            if process.returncode is None:
                process.kill()
        output, complaint = (text.decode() for text in said)
        assert bool(process.returncode) == fails, output + complaint
        return complaint if fails else output


async def render(helm, values, namespace="ops", fails=False):
    arguments = ("template", "nodeward", CHART, "-n", namespace, "--kube-version=1.34.3", "-f", "-")
    text = await helm(*arguments, given={**IMAGE, **values}, fails=fails)
    return text if fails else [found for found in yaml.safe_load_all(text) if found]


def of_kind(objects, kind):
    return {found["metadata"]["name"]: found for found in objects if found["kind"] == kind}


def examples(fence="yaml"):
    pages = (page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    blocks = re.findall(rf"```{fence}\n(.*?)```", "\n".join(pages), re.DOTALL)
    return [yaml.safe_load(completed(block)) for block in blocks]


def completed(example):
    """The manual shows one whole policy, and elsewhere only the keys to add to its `spec`."""
    head = "apiVersion: nodeward.dev/v1\nkind: NodeHealer\nmetadata: {name: gpu}\n"
    selector = "spec:\n  nodeSelector: {matchLabels: {pool: gpu}}\n"
    return re.sub(r"\Aspec:\n", head + selector, example)
