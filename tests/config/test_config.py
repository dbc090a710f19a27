"""nodeward.yaml."""

import pytest

from nodeward.config.loading import load_access, load_config
from nodeward.errors import ConfigError

CONFIG = """\
clusters:
  - name: lab
    kubernetes: {kubeconfig: lab.kubeconfig}
policies: [policy.yaml]
"""


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "nodeward.yaml").write_text(text)
        return tmp_path / "nodeward.yaml"

    return file


def test_paths_start_at_the_file_and_the_default_is_loopback(file, tmp_path):
    config = load_config(file(CONFIG))
    assert config.policies == [tmp_path / "policy.yaml"]
    assert config.clusters[0].kubernetes.kubeconfig == tmp_path / "lab.kubeconfig"
    assert config.embedded_temporal.data_dir == tmp_path / "nodeward-data"
    assert config.url == "http://127.0.0.1:8080"


def test_data_leaves_a_read_only_config_folder_unless_it_is_there_already(
    file, tmp_path, monkeypatch
):
    def data_dir():
        return load_config(file(CONFIG)).embedded_temporal.data_dir

    monkeypatch.setenv("NODEWARD_DATA", str(tmp_path / "volume"))
    assert data_dir() == tmp_path / "nodeward-data"
    # A folder's mode would not stop root.
    monkeypatch.setattr("os.access", lambda path, mode: not mode and path.exists())
    assert data_dir() == tmp_path / "volume"
    (tmp_path / "nodeward-data").mkdir()
    assert data_dir() == tmp_path / "nodeward-data"


def test_a_variables_value_stays_text(file, monkeypatch):
    monkeypatch.setenv("TOKEN", "a#b:{c}'\n")
    config = load_config(
        file(CONFIG + "---\napiToken: ${TOKEN}\nwebhookToken: $${TOKEN}\n# ${UNSET}\n")
    )
    assert config.api_token.get_secret_value() == "a#b:{c}'"
    assert config.webhook_token.get_secret_value() == "${TOKEN}"


def test_an_operator_needs_none_of_the_engines_secrets(file):
    access = load_access(file("listen: :9000\nwebhookToken: ${UNSET}\n"), ["listen", "apiToken"])
    assert access.url == "http://127.0.0.1:9000"


@pytest.mark.parametrize(
    ("addition", "complaint"),
    [
        ("webhookToken: ${UNSET}", ":5: webhookToken: the variable UNSET is not set"),
        ("webhookToken: ''", "may not be empty"),
        ("listen: 0.0.0.0:8080", "Set webhookToken and apiToken"),
        ("listen: 8080", "Write host:port"),
        ("temporal: {adress: x}", 'did you mean "address"'),
        ("prometheus: {url: prometheus:9090}", "begins with http"),
        ("---\npolicies: [other.yaml]", "already set on line 4"),
        ("---\nkind: NodeHealer", "this is a policy"),
    ],
)
def test_a_mistake_is_named(file, addition, complaint):
    with pytest.raises(ConfigError, match=r"nodeward\.yaml") as raised:
        load_config(file(CONFIG + addition))
    assert complaint in str(raised.value)


@pytest.mark.parametrize(
    ("reboot", "complaint"),
    [
        ("{command: 'ssh {node} reboot'}", "no shell is used"),
        ("{command: }", "it must be a list"),
        ("{command: [reboot]}", "must name {node}"),
        ("{command: [x, {node}]}", "put quotes around"),
        ("{command: [x, '{host}']}", "{host} is unknown"),
        ("{command: [x, '{node}'], pod: {}}", "only one"),
    ],
)
def test_a_dangerous_reboot_command_is_refused(file, reboot, complaint):
    with pytest.raises(ConfigError) as raised:
        load_config(file(CONFIG.replace("policies", f"    reboot: {reboot}\npolicies")))
    assert complaint in str(raised.value)


@pytest.mark.parametrize(
    "addition",
    [
        "apiToken: two hunter2 words",
        "personalTokens: hunter2",
        "tickets: {webhook: https://h/hunter2}",
        "tickets: {webhook: {url: ftp://hunter2}}",
        "prometheus: {url: 'http://u:hunter2/x@h'}",
    ],
)
def test_a_secret_is_not_quoted_in_a_complaint(file, addition):
    with pytest.raises(ConfigError) as raised:
        load_config(file(CONFIG + addition))
    assert "hunter2" not in str(raised.value)


def test_a_kubernetes_section_with_no_keys_means_the_pods_own_account(file):
    config = load_config(file(CONFIG.replace("{kubeconfig: lab.kubeconfig}", "")))
    assert config.clusters[0].kubernetes.kubeconfig is None


def test_a_no_break_space_from_a_web_page_is_named_with_its_own_line(tmp_path):
    file = tmp_path / "nodeward.yaml"
    file.write_text("# a\xa0note\nlisten:\xa0127.0.0.1:8080\n\nclusters: []\n", encoding="utf-8")
    with pytest.raises(ConfigError, match="Line 2 has a no-break space"):
        load_config(file)
