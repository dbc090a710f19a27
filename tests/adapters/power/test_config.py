from pathlib import Path

import pytest

from nodeward.config.documents import Document
from nodeward.config.power import Ipmi, Redfish, Ssh
from nodeward.config.validation import validate
from nodeward.errors import ConfigError

_BMC = {"address": "{node}-bmc.example.com", "user": "nodeward", "password": "s3cret"}
_LEAST = {
    Ssh: {"user": "nodeward", "identityFile": "key", "knownHosts": "known"},
    Redfish: _BMC,
    Ipmi: _BMC,
}


def load(model, **keys):
    return validate(model, Document(Path("/etc/nodeward/nodeward.yaml"), _LEAST[model] | keys, {}))


@pytest.mark.parametrize(
    ("model", "keys", "complaint"),
    [
        (Ssh, {"host": "login.example.com"}, "must name {node}"),
        (Ssh, {"host": "{address}"}, "Set allowedAddresses"),
        (Ssh, {"host": "{address}.example.com"}, "nothing before or after it"),
        (Ssh, {"host": {"node": None}}, "put quotes"),
        (Ssh, {"host": "{name}.example.com"}, "{name} is unknown"),
        (Ssh, {"host": "root@{node}"}, "host name alone"),
        (Ssh, {"user": "-V"}, "a user name"),
        (Ssh, {"knownHosts": 'a"b'}, "misread"),
        (Ssh, {"knownHosts": None}, "knownHosts: this key is required"),
        (Redfish, {"address": None}, "Set allowedAddresses"),
        (Redfish, {"address": None, "allowedAddresses": []}, "Set allowedAddresses"),
        (Redfish, {"allowedAddresses": "192.0.2.0/24"}, "has no effect"),
        (Redfish, {"address": "https://u:s3cret@{node}"}, "host name alone"),
        (Redfish, {"address": "bmc.example.com", "system": "1"}, "must name {node}"),
        (Redfish, {"system": "../Managers"}, "ID alone"),
        (Redfish, {"resetType": "ForceOff"}, "Allowed: ForceRestart"),
        (Redfish, {"caFile": "ca.pem", "insecureSkipVerify": "true"}, "not both"),
        (Redfish, {"password": "s3cret\nmore"}, "one line"),
        (Redfish, {"password": ["s3cret"]}, "one line"),
        (Ipmi, {"address": None}, "Set allowedAddresses"),
        (Ipmi, {"address": "bmc.example.com"}, "must name {node}"),
        (Ipmi, {"cipherSuite": "0"}, "at least 1"),
        (Ipmi, {"password": "s3cret" * 4}, "20 in password"),
    ],
)
def test_an_unsafe_config_is_refused_without_quoting_the_password(model, keys, complaint):
    with pytest.raises(ConfigError) as raised:
        load(model, **keys)
    assert complaint in str(raised.value)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [
        ("*", "must end in a domain"),
        ("*.com", "must end in a domain"),
        ("{node}-bmc.*", "must end in a domain"),
        ("{node}*.example.com", "gpu-10"),
        ("192.0.2.*", "as a range"),
        ("192.0.2.1/24", "first address"),
        ("0.0.0.0/0", "every address"),
        (r"^bmc-\d+\.example\.com$", "not a regular expression"),
        ("{node}.example.com:443", "has no port"),
    ],
)
def test_a_pattern_that_allows_more_than_it_seems_to_is_refused(pattern, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load(Redfish, address=None, allowedAddresses=[pattern])


def test_a_password_loses_its_last_newline_and_is_never_printed():
    settings = load(Redfish, password="s3cret word\n")
    assert settings.password.get_secret_value() == "s3cret word"
    assert "s3cret" not in repr(settings) + settings.model_dump_json()


def test_files_are_found_beside_the_config():
    assert load(Ssh).identity_file == Path("/etc/nodeward/key")
