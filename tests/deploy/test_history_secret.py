"""The chart takes `history.url` from a Secret."""

import yaml

from tests.deploy.tools import of_kind, render


async def test_every_pod_gets_the_url_from_the_secret(helm):
    values = {
        "config": {"temporal": {"address": "temporal:7233"}},
        "secrets": {"history": {"name": "db", "key": "uri"}},
    }
    objects = await render(helm, values)
    config = of_kind(objects, "ConfigMap")["nodeward-config"]["data"]["nodeward.yaml"]
    assert yaml.safe_load(config)["history"] == {"url": "${NODEWARD_HISTORY_URL}"}
    source = {"secretKeyRef": {"name": "db", "key": "uri"}}
    for role in ("receiver", "worker"):
        pod = of_kind(objects, "Deployment")[f"nodeward-{role}"]["spec"]["template"]["spec"]
        assert {"name": "NODEWARD_HISTORY_URL", "valueFrom": source} in pod["containers"][0]["env"]
    assert "HISTORY" not in str(await render(helm, {}))


async def test_replicas_with_no_database_are_refused_unless_the_loss_is_accepted(helm):
    split = {"config": {"temporal": {"address": "temporal:7233"}}}
    assert "secrets.history.name" in await render(helm, split, fails=True)
    assert await render(helm, split | {"secrets": {"history": {"temporary": True}}})
