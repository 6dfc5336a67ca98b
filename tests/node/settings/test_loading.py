import re
from pathlib import Path

import pytest

from pleura.node.settings import Settings, SettingsError, load_settings
from pleura.node.settings.base import Section

ROOT = Path(__file__).parents[3]


@pytest.fixture
def load(tmp_path):
    def load(text="", flags=None, encoding="utf-8"):
        (tmp_path / "pleura.toml").write_text(text, encoding)
        return load_settings(tmp_path / "pleura.toml", flags)

    return load


def test_the_defaults_stay_on_this_machine():
    settings = load_settings()
    assert [(str(server.host), server.port) for server in (settings.dicom, settings.http)] == [
        ("127.0.0.1", 11112),
        ("127.0.0.1", 8080),
    ]
    assert [each.path for each in settings.effective_destinations.values()] == [settings.data_dir / "results"]


def test_flags_win_over_variables_and_those_over_the_file(load, monkeypatch):
    monkeypatch.setenv("PLEURA_DICOM__PORT", "2")
    monkeypatch.setenv("PLEURA_HTTP__PORT", "2")
    settings = load("[dicom]\nport = 1\nae_title = 'A'\n[http]\nport = 1", {"http.port": 3, "dicom.port": None})
    assert (settings.dicom.ae_title, settings.dicom.port, settings.http.port) == ("A", 2, 3)


def test_a_file_from_notepad_is_read(load):
    assert load("[dicom]\r\nport = 104\r\n", encoding="utf-8-sig").dicom.port == 104


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[dicom]\nae_titel = 'A'", "Setting dicom: there is no setting 'ae_titel'; the nearest is 'ae_title'"),
        ("[destination.a]", "no setting 'destination'; the nearest is 'destinations'"),
        ("[destinations.a]\nkind = 'orthanc'\nuri = ''", "Setting destinations.a: .*'uri'; the nearest is 'url'"),
        ("[destinations.a]\nkind = 'orthank'", "'orthank'.*'orthanc'"),
        ("[destinations.a]\nurl = 'http://a'", "destinations.a: .*kind"),
        ("[destinations.PACS]\nkind = 'folder'\npath = 'a'", "destinations.PACS: .*lower-case"),
        ("[dicom]\nport = 70000", "Setting dicom.port: .*65535"),
        ("[dicom]\nae_title = 'SEVENTEEN_LETTERS'", "Setting dicom.ae_title: .*16"),
        ("[dicom]\nhost = '0.0.0.0'", r"list who may send under \[\[dicom.senders"),
        ("[http]\nhost = '::'", "add a user with a password"),
        ("[http.users.a]\npassword = ''", "at least 12"),
        ("[archives.a]\nkind = 'dicomweb'\nurl = 'http://a'\ntls = {}", "must start with https"),
        ("database_url_file = '/no/such/file'", "database_url_file can't be read"),
        ("port = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(SettingsError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("name", "message"),
    [("PLEURA_DICOM_PORT", "nearest is PLEURA_DICOM__PORT"), ("PLEURA_DICOM__PROT", "'prot'; the nearest is 'port'")],
)
def test_a_mistyped_variable_is_named(monkeypatch, name, message):
    monkeypatch.setenv(name, "104")
    with pytest.raises(SettingsError, match=message):
        load_settings()


def test_secrets_come_from_files_variables_and_urls_and_are_never_shown(load, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("sesame from a file\n")
    monkeypatch.setenv("PLEURA_DESTINATIONS__A__PASSWORD", "1234567")
    monkeypatch.setenv("PLEURA_DATABASE_URL_FILE", str(tmp_path / "secret"))
    settings = load(
        f"http.users.me.password_file = '{tmp_path / 'secret'}'\n"
        "destinations.a = {kind = 'orthanc', url = 'http://a', username = 'me'}\n"
        "destinations.b = {kind = 'orthanc', url = 'http://me:sesame%40url@b:8042'}"
    )
    holders = (settings.http.users["me"], *settings.destinations.values())
    assert [each.password.get_secret_value() for each in holders] == ["sesame from a file", "1234567", "sesame@url"]
    assert settings.database_url.get_secret_value() == "sesame from a file"
    assert not re.search("sesame|1234567", repr(settings))


def descendants(section):
    return [section, *(each for child in section.__subclasses__() for each in descendants(child))]


def test_the_manual_names_every_setting():
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("configuration", "reporting", "course"))
    names = {name for section in descendants(Section) for name in section.model_fields}
    assert names >= set(Settings.model_fields)
    assert [name for name in names if not re.search(rf"[`.\[]{name}[`.\]]", manual)] == []


@pytest.mark.parametrize("name", ["pleura.toml", "compose.toml"])
def test_the_deployed_settings_load(name):
    assert load_settings(ROOT / "deploy" / name).destinations["orthanc"].kind == "orthanc"


def test_the_variables_of_a_kubernetes_service_are_ignored_and_a_slip_beside_them_is_not(monkeypatch):
    for service in ("PLEURA", "PLEURA_DICOM"):
        for name, value in {
            "SERVICE_HOST": "10.0.0.11",
            "SERVICE_PORT": "104",
            "SERVICE_PORT_DICOM_TLS": "104",
            "PORT": "tcp://10.0.0.11:104",
            "PORT_104_TCP": "tcp://10.0.0.11:104",
            "PORT_104_TCP_PROTO": "tcp",
            "PORT_104_TCP_PORT": "104",
            "PORT_104_TCP_ADDR": "10.0.0.11",
        }.items():
            monkeypatch.setenv(f"{service}_{name}", value)
    assert load_settings().dicom.port == 11112
    monkeypatch.setenv("PLEURA_DICOM_PORT", "104")
    with pytest.raises(SettingsError, match="PLEURA_DICOM_PORT is not a setting; the nearest is PLEURA_DICOM__PORT"):
        load_settings()
