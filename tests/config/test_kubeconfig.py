"""nodeward stays on one cluster, whatever `kubectl config use-context` does."""

import json

import pytest

from nodeward.adapters.cautions import cautions
from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.config.loading import load_config
from nodeward.config.models import Cluster, Kubernetes
from nodeward.config.starter import write_starter_files
from nodeward.errors import ConfigError

ARN = "arn:aws:eks:eu-west-1:1:cluster/prod #1"


def kubeconfig(file, current, *names):
    file.parent.mkdir(exist_ok=True)
    contexts = [{"name": name} for name in names]
    file.write_text(json.dumps({"current-context": current, "contexts": contexts}))
    return file


@pytest.fixture
def init(tmp_path, monkeypatch):
    def init():
        write_starter_files(tmp_path / "nodeward.yaml", force=True)
        settings = load_config(tmp_path / "nodeward.yaml").clusters[0].kubernetes
        return settings.kubeconfig, settings.context

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    return init


def test_init_pins_the_context_that_kubectl_uses(init, tmp_path, monkeypatch):
    assert init()[1] == "name-your-context-here"
    usual = kubeconfig(tmp_path / ".kube/config", ARN, "staging", ARN)
    assert init() == (usual, ARN)

    chooses = kubeconfig(tmp_path / "first", "lab")
    defines = kubeconfig(tmp_path / "second", "other", "other", "lab")
    monkeypatch.setenv("KUBECONFIG", f"{chooses}:{defines}")
    assert init() == (defines, "lab")


@pytest.mark.parametrize(
    ("names", "pinned", "warns"), [("ab", None, True), ("ab", "a", False), ("a", None, False)]
)
def test_several_contexts_with_none_pinned_are_pointed_out(tmp_path, names, pinned, warns):
    settings = {"kubeconfig": kubeconfig(tmp_path / "config", "a", *names), "context": pinned}
    said = cautions(Cluster.model_validate({"name": "lab", "kubernetes": settings}), [])
    assert ["Set kubernetes.context" in one for one in said] == [True] * warns


async def test_an_empty_kubeconfig_is_called_empty(tmp_path):
    (file := tmp_path / "config").write_text("\n")
    with pytest.raises(ConfigError, match="this kubeconfig is empty"):
        await Api(Kubernetes.model_construct(kubeconfig=file)).connect()
