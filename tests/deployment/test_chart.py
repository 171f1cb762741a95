"""The chart, judged by a real Kubernetes API: `helm lint` and Helm's own dry run let misspelt fields through."""

import json

import pytest

from tests.deployment.kubernetes import Etcd, KubernetesApi
from tests.deployment.manifests import Release, helm, tool
from tests.support.needs import ROOT
from tuneyard import __version__

EXTERNAL = {"postgres": {"bundled": False}, "redis": {"bundled": False}}
EVERYTHING = {
    **EXTERNAL,
    "image": {"tag": "test", "pullSecrets": ["registry"]},
    "secrets": {"TUNEYARD_DATABASE_URL": "postgresql://u:p%40ss@db.test/x", "TUNEYARD_BROKER_URL": "redis://b.test"},
    "settings": {"TUNEYARD_MAX_ENTRIES": 10_000_000, "TUNEYARD_OFFLINE": True, "TUNEYARD_DATA_ROOTS": '/a: "b"'},
    "serviceAccountName": "trainer",
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "datasets"}}],
    "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": True}],
    "api": {"podAnnotations": {"team": "vision"}},
    "ingress": {"enabled": True, "className": "nginx", "host": "yard.test", "tlsSecret": "tls"},
    "workers": {
        "cpu": {"replicas": 0},
        "a100": {"gpus": 2, "shutdownSeconds": 120, "runtimeClassName": "nvidia", "settings": {"TUNEYARD_OFFLINE": 0}},
    },
}


@pytest.fixture(scope="module")
def cluster():
    """A home from which the tools reach a namespace that warns of any pod with more rights than `restricted`."""
    with Etcd() as etcd, KubernetesApi(etcd) as api:
        tool("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted", home=api.folder)
        yield api.folder


def judged(cluster, text):
    options = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
    return tool("kubectl", "create", *options, home=cluster, input=text, check=False)


@pytest.mark.parametrize("values", [{}, EVERYTHING, {**EXTERNAL, "existingSecret": "mine"}], ids=len)
def test_kubernetes_accepts_every_object_as_restricted(cluster, values):
    verdict = judged(cluster, Release(cluster, values).text)
    assert verdict.returncode == 0, verdict.stderr


def test_the_judge_does_catch_mistakes(cluster):
    text = Release(cluster, {}).text
    for right, wrong in (("livenessProbe", "livelinessProbe"), ("runAsNonRoot: true", "runAsNonRoot: false")):
        verdict = judged(cluster, text.replace(right, wrong))
        assert verdict.returncode and wrong.partition(":")[0] in verdict.stderr


def test_the_databases_password_survives_an_upgrade_and_a_reinstall(cluster):
    def password():
        return tool("kubectl", "get", "secret", "tuneyard-postgres", "-o=jsonpath={.data.url}", home=cluster).stdout

    assert "tuneyard keys create" in helm(cluster, "install", {}).stdout
    first = password()
    try:
        helm(cluster, "upgrade", {"api": {"replicas": 3}}, "--no-hooks")  # No pod would run the hook.
        tool("helm", "uninstall", "tuneyard", home=cluster)
        helm(cluster, "install", {})
        assert password() == first != ""
    finally:
        tool("helm", "uninstall", "tuneyard", home=cluster, check=False)
        tool("kubectl", "delete", "secret", "tuneyard-postgres", home=cluster)


def test_a_pool_gets_its_own_gpus_grace_and_settings(tmp_path):
    release = Release(tmp_path, EVERYTHING)
    gpu, cpu = (release.pod(f"worker-{name}") for name in ("a100", "cpu"))
    assert [pod["containers"][0]["resources"]["limits"].get("nvidia.com/gpu") for pod in (gpu, cpu)] == [2, None]
    assert (gpu["tolerations"][0]["key"], gpu["terminationGracePeriodSeconds"]) == ("nvidia.com/gpu", 135)
    assert release.objects["Deployment", "tuneyard-worker-cpu"]["spec"]["replicas"] == 0
    assert release.container("worker-a100").environment == {
        **EVERYTHING["secrets"],
        "TUNEYARD_MAX_ENTRIES": "10000000",
        "TUNEYARD_DATA_ROOTS": '/a: "b"',
        "TUNEYARD_OFFLINE": "0",
        "TUNEYARD_REQUIRE_GPU": "true",
        "TUNEYARD_SHUTDOWN_SECONDS": "120",
    }
    assert release.container("worker-cpu").environment["TUNEYARD_OFFLINE"] == "true"
    assert "p%40ss" not in release.text


@pytest.mark.parametrize(
    ("pool", "defaults", "requests", "limits", "shared"),
    [
        ({}, {}, ("2", "8Gi"), ("4", "16Gi"), "2Gi"),
        ({"gpus": 1}, {}, ("2", "8Gi"), ("8", "16Gi"), "4Gi"),
        ({"gpus": 4}, {}, ("8", "32Gi"), ("32", "64Gi"), "16Gi"),
        ({"gpus": 4}, {"resources": {"limits": {"memory": "24Gi"}}}, ("8", "8Gi"), ("32", "24Gi"), "16Gi"),
        ({}, {"resources": {"limits": {"cpu": None}}, "sharedMemory": "1Gi"}, ("2", "8Gi"), (None, "16Gi"), "1Gi"),
        ({"gpus": 4, "resources": {"limits": {"cpu": 6}}, "sharedMemory": "3Gi"}, {}, (None, None), (6, None), "3Gi"),
    ],
)
def test_a_pools_size_follows_its_gpus_unless_it_is_given(tmp_path, pool, defaults, requests, limits, shared):
    pod = Release(tmp_path, {"workers": {"pool": pool}, "workerDefaults": defaults}).pod("worker-pool")
    resources = pod["containers"][0]["resources"]
    for side, amounts in (("requests", requests), ("limits", limits)):
        assert tuple(resources.get(side, {}).get(name) for name in ("cpu", "memory")) == amounts
    assert [volume["emptyDir"]["sizeLimit"] for volume in pod["volumes"] if volume["name"] == "shm"] == [shared]


def test_only_a_gpu_pool_requires_a_gpu_and_it_may_be_excused(tmp_path):
    pools = {"cpu": {}, "gpu": {"gpus": 1}, "excused": {"gpus": 1, "settings": {"TUNEYARD_REQUIRE_GPU": False}}}
    release = Release(tmp_path, {"workers": pools})
    found = [release.container(f"worker-{name}").environment.get("TUNEYARD_REQUIRE_GPU") for name in pools]
    assert found == [None, "true", "false"]


def test_each_service_selects_one_kind_of_pod_and_a_port_that_it_has(tmp_path):
    objects = Release(tmp_path, {}).objects
    pods = [o["spec"]["template"] for o in objects.values() if "template" in o.get("spec", {})]
    services = [o["spec"] for (kind, _), o in objects.items() if kind == "Service"]
    assert len(services) == 3
    for service in services:
        [pod] = [pod for pod in pods if service["selector"].items() <= pod["metadata"]["labels"].items()]
        [port], [opened] = service["ports"], pod["spec"]["containers"][0]["ports"]
        assert port.get("targetPort", port["port"]) in opened.values()


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"workers": {"gpu": {"gpu": 1}}}, "'gpu' not allowed"),
        ({"service": {"port": 99999}}, "/service/port"),
        ({"postgres": {"password": "p@ss"}}, "/postgres/password"),
        ({"postgres": {"bundled": False}}, "give TUNEYARD_DATABASE_URL"),
        ({"secrets": {"TUNEYARD_BROKER_URL": "redis://b.test"}}, "set redis.bundled to false"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
    ],
    ids=json.dumps,
)
def test_values_that_cannot_work_are_refused_by_name(tmp_path, values, complaint):
    assert complaint in helm(tmp_path, "template", values, check=False).stderr


def test_the_chart_lints_and_names_this_releases_images(tmp_path):
    tool("helm", "lint", "--strict", ROOT / "helm", home=tmp_path)
    assert Release(tmp_path, {}).pod("api")["containers"][0]["image"] == f"tuneyard-api:{__version__}"
