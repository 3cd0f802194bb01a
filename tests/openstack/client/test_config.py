"""From clouds.yaml, variables and settings to a login request."""

import json
import subprocess
import sys
from contextlib import nullcontext

import httpx
import pytest
import requests
from openstack.config import loader

from stoker.plugin import Refused
from stoker_openstack import Cloud, Config
from stoker_openstack.apis.neutron import NETWORKS
from stoker_openstack.client import Token
from stoker_openstack.client.login import login_request, tokens_url
from tests.openstack.fake import FakeIdentity
from tests.openstack.session import BareSession

CLOUDS = """
clouds:
  prod:
    auth: {auth_url: "https://{region_name}.example.test", username: web, tenant_name: shop}
    regions: [north, {name: south, values: {interface: internalURL}}]
    cacert: /etc/ca.pem
    block_storage_endpoint_override: https://disks.example.test/v3
    identity_api_version: 3
  hosted: {profile: vendor, auth: {token: abc}}
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / ".config/openstack"
    for name, stem in ("CONFIG", "clouds"), ("SECURE", "secure"), ("VENDOR", "clouds-public"):
        names = [f"{stem}.{suffix}" for suffix in ("yaml", "yml", "json")]
        files = [str(place / name) for place in (tmp_path, folder) for name in names]
        monkeypatch.setattr(loader, f"{name}_FILES", files)
    folder.mkdir(parents=True)
    (folder / "clouds.yaml").write_text(CLOUDS)
    return folder


@pytest.fixture
def load(home):
    return lambda settings=None, **environ: Config.load(settings or {}, environ)


def test_secure_yaml_adds_to_a_cloud(home, load):
    (home / "secure.yaml").write_text("clouds: {prod: {auth: {password: 12345}}}")
    config = load({"cloud": "prod"})
    assert config == Config(
        auth_url="https://north.example.test",
        auth={"username": "web", "password": "12345", "project_name": "shop"},
        region="north",
        cacert="/etc/ca.pem",
        services={"block-storage": {"endpoint": "https://disks.example.test/v3"}},
    )
    assert "12345" not in repr(config)


def test_variables_lie_over_a_named_cloud(load):
    config = load(OS_CLOUD="prod", OS_REGION_NAME="south", OS_PASSWORD="p", OS_TENANT_NAME="other")
    assert (config.auth_url, config.interface) == ("https://south.example.test", "internal")
    assert config.auth == {"username": "web", "password": "p", "project_name": "other"}
    assert load(OS_CLOUD="prod", OS_CACERT="mine.pem").cacert == "mine.pem"


@pytest.mark.parametrize("indent", ["\t", " "])
def test_clouds_json_and_a_vendors_profile(load, tmp_path, indent):
    cloud = {"profile": "catalyst", "auth": {"password": "{a}"}}  # the library holds all of it
    (tmp_path / "clouds.json").write_text(json.dumps({"clouds": {"c": cloud}}, indent=indent))
    config = load(OS_CLOUD="c")
    assert ("catalyst" in config.auth_url, config.auth) == (True, {"password": "{a}"})


async def test_each_service_may_have_settings_of_its_own(load):
    def service(kind, name, *places):
        points = [{"interface": i, "region": r, "url": f"{name}-{i}-{r}"} for i, r in places]
        return {"type": kind, "name": name, "endpoints": points}

    places = [(i, r) for i in ("public", "internal") for r in ("north", "south")]
    catalog = [service("compute", "old", *places), service("compute", "new", *places)]
    catalog += [service("disks", "cinder", *places), service("image", "glance", places[0])]
    variables = {
        "OS_COMPUTE_SERVICE_NAME": "new",
        "OS_COMPUTE_REGION_NAME": "south",
        "OS_VOLUME_SERVICE_TYPE": "disks",
        "OS_VOLUME_ENDPOINT_TYPE": "publicURL",
        "OS_NETWORK_ENDPOINT_OVERRIDE": "https://{region_name}.test",
    }
    config = load(
        OS_AUTH_URL="a", OS_REGION_NAME="north", OS_INTERFACE="internal,public", **variables
    )
    cloud = Cloud(config, token=Token("a token", catalog, project_id="p"))
    kinds = ["compute"], ["block-storage", "volume"], ["image"], ["network"]
    assert [await cloud.endpoint(each) for each in kinds] == [
        "new-internal-south",
        "cinder-public-north",
        "glance-public-north",
        "https://north.test",
    ]
    assert await cloud.scope() == "project p in north, with compute in south"


@pytest.mark.parametrize("text", ["0123", "1_000", "1.50", "12:30", "no", "2030-13-45", "="])
def test_a_password_is_sent_as_it_is_written(home, load, text):
    (home / "secure.yaml").write_text(f"clouds:\n  prod:\n    auth:\n      password: {text}\n")
    assert load(OS_CLOUD="prod").auth["password"] == text


def test_an_application_credential_takes_a_missing_secret_from_its_variable(home, load):
    (home / "clouds.yaml").write_text(
        "clouds: {ci: {auth: {auth_url: a, application_credential_id: id}}}"
    )
    config = load(OS_CLOUD="ci", OS_APPLICATION_CREDENTIAL_SECRET="s")
    assert config.auth == {"application_credential_id": "id", "application_credential_secret": "s"}


@pytest.mark.parametrize(
    ("setting", "wanted"),
    [
        ("verify: /etc/ca.pem", {"cacert": "/etc/ca.pem"}),
        ("verify: off", {"verify": False}),
        ("interface: [internal, public]", {"interface": "internal,public"}),
        ("insecure: yes", {"verify": False}),
        ("profile: vendor", {"region": "east"}),
    ],
)
def test_what_other_clients_take(home, load, setting, wanted):
    (home / "clouds-public.yaml").write_text("public-clouds: {vendor: {region_name: east}}")
    (home / "clouds.yaml").write_text(f"clouds:\n  emptied:\n  prod: {{auth_url: a, {setting}}}")
    assert load(OS_CLOUD="prod") == Config(auth_url="a", **wanted)


def test_the_cloud_envvars_is_the_variables(load):
    assert load(OS_CLOUD="envvars", OS_AUTH_URL="a") == Config(auth_url="a")


def test_settings_come_before_variables(load):
    assert load({"cloud": "prod"}, OS_CLOUD="hosted").region == "north"
    config = load(
        {"concurrency": "3"}, OS_AUTH_URL="https://a.test", OS_CONCURRENCY="9", OS_INSECURE="1"
    )
    assert (config.concurrency, config.verify) == (3, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_search_path(load, tmp_path, encoding):
    for name in "clouds.yml", "named.yaml":
        text = f"clouds:\r\n  prod:\r\n    auth: {{auth_url: 'https://{name}'}}\r\n"
        (tmp_path / name).write_text(text, encoding=encoding)
    assert load(OS_CLOUD="prod").auth_url == "https://clouds.yml"
    assert (
        load(OS_CLOUD="prod", OS_CLIENT_CONFIG_FILE="named.yaml").auth_url == "https://named.yaml"
    )


def test_json_that_is_indented_with_tabs(load, tmp_path):
    text = '{\r\n\t"clouds": {"prod": {\r\n\t\t"auth": {"auth_url":\t"https://tabs"}}}}'
    (tmp_path / "named.json").write_text(text, encoding="utf-8-sig")
    assert load(OS_CLOUD="prod", OS_CLIENT_CONFIG_FILE="named.json").auth_url == "https://tabs"


@pytest.mark.parametrize("variable", ["OS_CLIENT_CONFIG_FILE", "OS_CLIENT_SECURE_FILE"])
@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"#" * (2**20 + 1), "larger than"),
        ("clouds: {}".encode("utf-16"), "save the file as UTF-8"),
        (b"[" * 900, "not YAML"),
    ],
    ids=["large", "utf-16", "deep"],
)
def test_a_file_that_cannot_be_read(load, tmp_path, variable, content, why):
    (tmp_path / "named.yaml").write_bytes(content)
    with pytest.raises(Refused, match=rf"named\.yaml.*{why}"):
        load(OS_CLOUD="prod", **{variable: "named.yaml"})


def test_a_profile(home, load):
    with pytest.raises(Refused, match='profile "vendor"'), pytest.warns(Warning, match="vendor"):
        load(OS_CLOUD="hosted")
    (home / "clouds-public.yaml").write_text(
        "public-clouds: {vendor: {auth: {auth_url: 'https://v.test'}}}"
    )
    assert load(OS_CLOUD="hosted").auth_url == "https://v.test"


@pytest.mark.parametrize(
    ("settings", "environ", "message"),
    [
        ({}, {}, "no OpenStack cloud is set: .*--os-cloud"),
        ({"cloud": "prd"}, {}, 'has no cloud "prd"; did you mean "prod"'),
        ({"regoin_name": "x"}, {}, 'did you mean "region_name"'),
        ({"cloud": "prod"}, {"OS_CLIENT_CONFIG_FILE": "absent.yaml"}, "cannot read absent.yaml"),
        ({"cloud": "prod", "interface": "inner"}, {}, "public, internal or admin"),
        ({"cloud": "prod", "concurrency": "0"}, {}, "at least 1"),
        ({"cloud": "prod", "verify": "maybe"}, {}, "true or false"),
        ({"cloud": "prod", "region_name": "west"}, {}, "west is not a valid region"),
        ({"cloud": "prod", "auth_type": "oidc"}, {}, 'no auth_type "oidc".* v3oidcpassword'),
    ],
)
def test_mistakes_are_named(load, settings, environ, message):
    with pytest.raises(Refused, match=message):
        load(settings, **environ)


@pytest.mark.parametrize(
    "text",
    [
        "clouds:\n  prod: {password: hunter2: x}",
        "[hunter2]",
        "clouds: {prod: hunter2}",
        "clouds: {prod: {regions: [{name: north, values: hunter2}]}}",
    ],
)
def test_a_broken_file_is_named_and_not_quoted(home, load, text):
    (home / "secure.yaml").write_text(text)
    with pytest.raises(Refused, match=r"secure\.yaml") as caught:
        load(OS_CLOUD="prod")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("suffix", ["", "/", "/v3", "/v3/", "/v2.0"])
def test_any_spelling_of_the_auth_url(suffix):
    assert (
        tokens_url(f"https://a.test/identity{suffix}") == "https://a.test/identity/v3/auth/tokens"
    )


def test_an_application_credential_brings_its_own_scope():
    auth = {"application_credential_name": "ci", "application_credential_secret": "s"}
    proof = {"secret": "s", "name": "ci", "user": {"id": "u"}}
    assert login_request(auth | {"user_id": "u", "project_name": "shop"}) == {
        "auth": {
            "identity": {"methods": ["application_credential"], "application_credential": proof}
        }
    }


def test_a_login_that_cannot_work_is_refused_by_name():
    with pytest.raises(Refused, match="OS_PASSWORD"):
        login_request({"username": "web"})
    with pytest.raises(Refused, match='a tenant cannot have the auth_type "v3kerberos"'):
        Config.of_tenant({"auth_url": "a", "auth_type": "v3kerberos"})


async def test_another_way_to_log_in_goes_to_keystoneauth(fake, load, monkeypatch):
    def send(adapter, request, **options):
        reply = requests.Response()
        reply.request, reply.status_code, reply._content = request, 404, b""
        if request.url.endswith("/identity_providers/idp/protocols/openid/auth"):
            is_valid = request.headers["Authorization"] == "Bearer from-the-provider"
            answer = fake.handle(httpx.Request("POST", url, json=login_request(config.auth)))
            reply.status_code, reply._content = 201 if is_valid else 401, answer.read()
            reply.headers.update(answer.headers)
        return reply

    config = fake.config()
    url = tokens_url(config.auth_url)
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    settings = {"auth_url": config.auth_url, "auth_type": "v3oidcaccesstoken"}
    settings |= {"identity_provider": "idp", "protocol": "openid"}
    cloud = Cloud(load(settings, OS_ACCESS_TOKEN="from-the-provider"), transport=fake)
    assert await NETWORKS.find(BareSession(cloud), "public")
    with pytest.raises(Refused, match="cannot log in"):
        await Cloud(load(settings, OS_ACCESS_TOKEN="wrong"), transport=fake).token()


def test_variables_alone_need_none_of_openstacks_libraries():
    code = "import sys, stoker_openstack as p; p.Config.load({}, {'OS_AUTH_URL': 'a'})"
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"])
    assert not {b"openstack", b"keystoneauth1"} & set(modules.split())


def test_loading_the_plugin_imports_no_client():
    code = "import sys, stoker_openstack as p; p.stoker_types(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx", "yaml", "stoker_openstack.client"} & set(modules)


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        ("project_id", "project_name"),
        ("trust_id", "project_name"),
        ("project_name", "system_scope"),
        ("user_id", "username"),
        ("password", "token"),
        ("application_credential_id", "application_credential_name"),
        ("domain_id", "domain_name"),
        ("user_domain_id", "user_domain_name"),
        ("project_domain_id", "project_domain_name"),
        ("default_domain_id", "default_domain_name"),
    ],
)
def test_a_setting_drops_the_rivals_below_it(home, load, lower, upper):
    wanted = {upper: "new"}
    assert load(wanted, OS_AUTH_URL="a", **{f"OS_{lower.upper()}": "old"}).auth == wanted
    (home / "clouds.yaml").write_text(f"clouds:\n  prod:\n    auth: {{auth_url: a, {lower}: old}}")
    assert load(wanted, OS_CLOUD="prod").auth == wanted


def test_certificate_checks_are_turned_on_by_either_name(load):
    assert load({"verify": "true"}, OS_AUTH_URL="a", OS_INSECURE="true").verify
    assert load({"insecure": "false"}, OS_AUTH_URL="a", OS_VERIFY="false").verify


async def test_a_project_that_is_set_by_name_is_the_one_logged_in_to(fake, load):
    config, ids = fake.config(), fake[FakeIdentity].project_ids
    environ = {f"OS_{name.upper()}": each for name, each in config.auth.items()}
    environ |= {"OS_AUTH_URL": config.auth_url, "OS_PROJECT_ID": ids["admin"]}
    cloud = Cloud(load({"project_name": "demo"}, **environ), transport=fake)
    assert (await cloud.token()).project_id == ids["demo"]


@pytest.mark.parametrize(
    ("override", "is_refused"),
    [
        ("https://south.test/v2.0/", True),
        ("https://north.test", False),
        ("https://tunnel.test", False),
    ],
)
async def test_an_override_cannot_lead_to_another_region(override, is_refused):
    points = [{"region": name, "url": f"https://{name}.test"} for name in ("north", "south")]
    token = Token("a token", [{"type": "network", "endpoints": points}])
    cloud = Cloud(Config(region="north", services={"network": {"endpoint": override}}), token=token)
    with pytest.raises(Refused, match="service of south") if is_refused else nullcontext():
        assert await cloud.endpoint(["network"]) == override
