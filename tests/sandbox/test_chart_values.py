"""What the chart's values choose, and how it refuses wrong ones."""

import pytest

from muster.sandbox import SandboxError, chart

EVERYTHING = (
    "nats.replicas=3",
    "nats.tls.enabled=true",
    "postgresql.tls.enabled=true",
    "customCA.configMap=authorities",
    "ingress.enabled=true",
    "api.url=https://muster.example:8443",
    "api.toolsUrl=https://*.tools.example",
    "image.pullSecrets[0].name=registry",
    "podLabels.team=platform",
    r"services.api.podLabels.app\.kubernetes\.io/name=other",
    "networkPolicy.natsFrom[0].namespaceSelector.matchLabels.team=billing",
)


def render(*values):
    return {(each["kind"], each["metadata"]["name"].removeprefix("muster-")): each for each in chart.render(*values)}


def pods(made):
    kinds = "Deployment", "DaemonSet", "StatefulSet"
    return {name: each["spec"]["template"] for (kind, name), each in made.items() if kind in kinds}


def variables(pod):
    return {each["name"]: each.get("value") or each.get("valueFrom") for each in pod["spec"]["containers"][0]["env"]}


@pytest.fixture(scope="module")
def made():
    return render(*EVERYTHING)


@pytest.mark.parametrize(
    ("values", "running"),
    [
        ((), {"nats", "postgresql", "api"}),
        (("postgresql.enabled=false",), {"nats"}),
        (("databaseUrl=postgresql://db/muster",), {"nats", "api"}),
        (("natsUrl=nats://nats", "postgresql.enabled=true"), {"postgresql", "api"}),
        (("existingSecret=mine",), {"api"}),
        (("existingSecret=mine", "nats.enabled=true", "services.api=null"), {"nats"}),
    ],
)
def test_a_server_is_bundled_unless_there_is_another(values, running):
    assert pods(render(*values)).keys() & {"nats", "postgresql", "api"} == running


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("nats.replicas=2", "nats.replicas.* 1, 3, 5"),
        ("services.schedular.replicas=2", "schedular"),
        ("postgresql.persistance.enabled=false", "persistance"),
        ("api.url=muster.example", "api.url.*https"),
        ("ingress.enabled=true", "needs api.url"),
        ("nats.enabled=true,natsUrl=nats://nats", "not both"),
    ],
)
def test_a_wrong_value_is_named(value, complaint):
    with pytest.raises(SandboxError, match=complaint):
        chart.render(value)


def test_every_pod_is_confined_probed_sized_and_behind_a_policy(made):
    for name, pod in pods(made).items():
        spec, labels = pod["spec"], pod["metadata"]["labels"]
        [container] = spec["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["readinessProbe"]
        assert container["resources"]["requests"]
        assert spec["imagePullSecrets"] == [{"name": "registry"}]
        assert (labels["team"], labels["app"]) == ("platform", f"muster-{name}")
        assert made["NetworkPolicy", name]["spec"]["podSelector"]["matchLabels"].items() <= labels.items()
        if name != "node-agent":
            assert spec["securityContext"]["runAsNonRoot"]
            assert spec["topologySpreadConstraints"]
        if name not in ("node-agent", "postgresql"):
            assert made["PodDisruptionBudget", name]["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert all(port["appProtocol"] for key in made if key[0] == "Service" for port in made[key]["spec"]["ports"])


@pytest.mark.parametrize(("server", "variable"), [("nats", "MUSTER_NATS_URL"), ("postgresql", "MUSTER_DATABASE_URL")])
def test_a_server_admits_just_the_services_that_use_it(made, server, variable):
    ours, *others = made["NetworkPolicy", server]["spec"]["ingress"][0]["from"]
    admitted = ours["podSelector"]["matchExpressions"][0]["values"]
    assert set(admitted) == {name for name, pod in pods(made).items() if variable in variables(pod)}
    assert len(others) == (server == "nats")


def test_a_service_gets_its_own_password_and_no_servers_key(made):
    agent = pods(made)["node-agent"]
    given = [each["secretKeyRef"] for each in variables(agent).values() if "secretKeyRef" in (each or "")]
    assert given == [{"name": "muster-nats", "key": "node-agent"}]
    [sources] = [each["projected"]["sources"] for each in agent["spec"]["volumes"] if "projected" in each]
    assert {item["key"] for source in sources for each in source.values() for item in each["items"]} == {"ca.crt"}


def test_your_own_servers_are_verified_by_their_secret_or_else_the_custom_authority():
    tls = "nats.tls.enabled=true", "nats.tls.secret=theirs", "postgresql.tls.enabled=true", "customCA.configMap=ours"
    made = render("existingSecret=mine", "nats.passwordSecret=users", *tls)
    env = variables(pods(made)["api"])
    assert (env["MUSTER_NATS_USER"], env["MUSTER_NATS_CA_FILE"]) == ("api", "/etc/muster/nats/ca.crt")
    assert env["PGSSLROOTCERT"] == env["SSL_CERT_FILE"] == "/etc/muster/custom/ca.crt"
    assert {name for kind, name in made if kind == "Secret"} == {"admin", "admission", "notifier"}


def test_ingresses_take_their_hosts_from_the_urls(made):
    for name, host in (("api", "muster.example"), ("tools", "*.tools.example")):
        spec = made["Ingress", name]["spec"]
        assert [spec["rules"][0]["host"]] == spec["tls"][0]["hosts"] == [host]
        assert spec["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] == {"name": name}
