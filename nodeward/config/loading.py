"""From files to a checked config and checked policies."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nodeward.config.documents import Document, KeyPath, read_documents
from nodeward.config.models import Access, Cluster, Config
from nodeward.config.validation import validate
from nodeward.errors import ConfigError
from nodeward.model.runbooks import Step
from nodeward.policies.spec.policy import Policy, Spec


def load_config(file: Path) -> Config:
    return validate(Config, _config_document(file).with_environment())


def load_access(file: Path, keys: Sequence[str]) -> Access:
    """Read only these keys, so that an operator's shell need not hold the engine's secrets."""
    whole = _config_document(file)
    wanted = {key: value for key, value in whole.data.items() if key in keys}
    return validate(Access, Document(file, wanted, whole.lines).with_environment())


def policies_of(config: Config, cluster: Cluster | None = None) -> dict[str, Spec]:
    """The policies in the top-level files, or in the cluster's own if it has some."""
    if cluster and cluster.policies:
        alone = config.model_copy(update={"clusters": [cluster], "policies": cluster.policies})
        return policies_of(alone)
    return as_they_apply(load_policies(config.policies, config.action_names), config)


def own_policies(config: Config) -> dict[str, Spec]:
    """Those of the clusters that have their own, by `cluster/name`."""
    return {
        f"{cluster.name}/{name}": spec
        for cluster in config.clusters
        if cluster.policies
        for name, spec in policies_of(config, cluster).items()
    }


def as_they_apply(specs: dict[str, Spec], config: Config) -> dict[str, Spec]:
    """Check policies against the config's drivers, and apply the config's dryRun to them."""
    driven = {
        Step.POWER_CYCLE: any(cluster.power_cycle for cluster in config.clusters),
        Step.REPLACE: any(cluster.replace for cluster in config.clusters),
    }
    for name, spec in specs.items():
        for runbook in spec.runbooks:
            for step in (step for step in runbook.steps if not driven.get(step, True)):
                raise ConfigError(
                    f"The runbook {runbook.name} of policy {name} has the step {step}, "
                    f"and no cluster in the config has a {step} section"
                )
    if config.dry_run:
        return {name: spec.model_copy(update={"dry_run": True}) for name, spec in specs.items()}
    return specs


def load_policies(
    paths: Sequence[Path], actions: Mapping[str, bool] | None = None
) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    places: dict[str, str] = {}
    for file in policy_files(paths):
        manifests = list(_manifests(read_documents(file)))
        if not manifests:
            raise ConfigError(f"{file}: it holds no policy (kind: NodeHealer)")
        for document in manifests:
            policy, place = (
                validate(Policy, document, actions),
                document.place(("metadata", "name")),
            )
            if policy.name in specs:
                raise ConfigError(
                    f'{place}: the name "{policy.name}" is already used by {places[policy.name]}'
                )
            specs[policy.name], places[policy.name] = policy.spec, document.place()
    return specs


def policy_files(paths: Sequence[Path]) -> list[Path]:
    """Each path is a file, or a folder of .yaml, .yml and .json files."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        found = [p for p in sorted(path.glob("[!.]*")) if p.suffix in (".yaml", ".yml", ".json")]
        if not found:
            raise ConfigError(f"{path}: this folder holds no .yaml, .yml or .json file")
        files += found
    return list(dict.fromkeys(files))


def _kind(document: Document) -> object:
    return document.data.get("kind") if isinstance(document.data, dict) else None


def _manifests(documents: list[Document]) -> Iterator[Document]:
    for document in documents:
        kind = _kind(document)
        if kind in ("List", "NodeHealerList") and isinstance(document.data.get("items"), list):
            items = range(len(document.data["items"]))
            yield from _manifests([document.within("items", index) for index in items])
        # Tencent TKE keeps its runbook beside the policy.
        elif kind != "MachineHealingTemplate":
            yield document


def _config_document(file: Path) -> Document:
    """The file's documents as one. Each may set keys that no other sets."""
    if not file.exists():
        raise ConfigError(f"{file}: no such file. `nodeward init` writes one, or pass --config")
    data: dict[str, object] = {}
    lines: dict[KeyPath, int] = {}
    for document in read_documents(file):
        if not isinstance(document.data, dict):
            raise ConfigError(f"{document.place()}: it must be a block of keys and values")
        if _kind(document) == "NodeHealer":
            raise ConfigError(
                f"{document.place()}: this is a policy. Put it in a file of its own, "
                "and name that file under policies in the config"
            )
        for key in data.keys() & document.data.keys():
            raise ConfigError(f"{document.place((key,))}: already set on line {lines[key,]}")
        data |= document.data
        lines = document.lines | lines
    return Document(file, data, lines)
