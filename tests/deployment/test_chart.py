"""The chart, judged by a real Kubernetes API: `helm lint` and Helm's own dry run let misspelt fields through."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from service.monitoring import Monitor
from store.errors import Misconfigured
from store.settings import load_settings
from tests.deployment.kubernetes import Etcd, KubernetesApi, keda_definitions
from tests.deployment.manifests import POD, Release, helm, tool
from tests.support.needs import ROOT
from tests.support.servers import until
from tuneyard import __version__
from workers.devices import find_slots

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
AUTOSCALED = {
    "service": {"port": 80},
    "workers": {
        "cpu": {"maxReplicas": 3, "settings": {"TUNEYARD_CPU_SLOTS": 2, "TUNEYARD_LIGHT_SLOTS": 0}},
        "gpu": {"gpus": 2, "replicas": 0, "maxReplicas": 8, "idleSeconds": 60},
        "fixed": {"replicas": 2},
    },
}


@pytest.fixture(scope="module")
def cluster():
    """A home from which the tools reach a namespace that warns of any pod with more rights than `restricted`."""
    with Etcd() as etcd, KubernetesApi(etcd) as api:
        tool("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted", home=api.folder)
        definitions = "\n".join(map(json.dumps, keda_definitions()))
        tool("kubectl", "create", "--filename=-", home=api.folder, input=definitions)
        tool("kubectl", "wait", "crd", "--all", "--for=condition=Established", home=api.folder)
        yield api.folder


@contextmanager
def installed(cluster, values):
    try:
        yield helm(cluster, "install", values).stdout
    finally:
        tool("helm", "uninstall", "tuneyard", home=cluster, check=False)
        tool("kubectl", "delete", "secrets,jobs", "--all", home=cluster)


def judged(cluster, text):
    options = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
    return tool("kubectl", "create", *options, home=cluster, input=text, check=False)


@pytest.mark.parametrize("values", [{}, EVERYTHING, AUTOSCALED], ids=["default", "everything", "autoscaled"])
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

    with installed(cluster, {}) as notes:
        assert "tuneyard keys create" in notes
        first = password()
        helm(cluster, "upgrade", {"api": {"replicas": 3}}, "--no-hooks")  # No pod would run the hook.
        tool("helm", "uninstall", "tuneyard", home=cluster)
        helm(cluster, "install", {})
        assert password() == first != ""


def upgrade_through_the_hook(cluster, values):
    """The cluster's objects while the hook runs. No pod runs here, so its Job is then marked as complete."""

    def hooked():
        release = Release(cluster)
        return ("Job", "tuneyard-migration") in release.objects and release

    with ThreadPoolExecutor() as threads:
        upgrade = threads.submit(helm, cluster, "upgrade", values, "--timeout=100s")
        during = until(hooked, "the hook", every=1)
        now = "2026-01-01T00:00:00Z"
        conditions = [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]
        done = json.dumps({"status": {"startTime": now, "completionTime": now, "conditions": conditions}})
        tool("kubectl", "patch", "job/tuneyard-migration", "--subresource=status", "--patch", done, home=cluster)
        upgrade.result()
    return during


def test_an_upgrades_migration_has_the_new_password_while_the_pods_keep_the_old(cluster):
    def external(password):
        return {"postgres": {"bundled": False}, "secrets": {"TUNEYARD_DATABASE_URL": f"postgresql://u:{password}@db/x"}}

    def passwords(release, *components):
        return [urlsplit(release.container(name).environment["TUNEYARD_DATABASE_URL"]).password for name in components]

    with installed(cluster, external("first")):
        during = upgrade_through_the_hook(cluster, external("second"))
        assert passwords(during, "api", "migration") == ["first", "second"]
        # No hook may wait for a database that this upgrade is about to start.
        helm(cluster, "upgrade", {"postgres": {"password": "third"}}, "--timeout=20s")
        during = upgrade_through_the_hook(cluster, {"postgres": {"password": "fourth"}})
        assert passwords(during, "api", "migration") == ["third", "fourth"]
        after = Release(cluster)
    assert passwords(after, "api") == ["fourth"]
    assert ("Secret", "tuneyard-migration") not in after.objects


def settings_of(container, monkeypatch):
    for name, value in container.environment.items():
        monkeypatch.setenv(name, value)
    return load_settings()


def test_no_pod_starts_without_both_addresses_in_an_existing_secret(cluster, monkeypatch):
    database, broker = "TUNEYARD_DATABASE_URL=postgresql://db.test/x", "TUNEYARD_BROKER_URL=redis://b.test"

    def give(*variables):
        tool("kubectl", "delete", "secret", "mine", "--ignore-not-found", home=cluster)
        tool(
            "kubectl", "create", "secret", "generic", "mine", *(f"--from-literal={v}" for v in variables), home=cluster
        )
        return Release(cluster)

    with installed(cluster, {**EXTERNAL, "existingSecret": "mine"}):
        for variables, missing in (([broker], "DATABASE_URL"), ([database, "TUNEYARD_BROKER_URL="], "BROKER_URL")):
            release = give(*variables)
            for component in ("api", "worker-cpu"):
                with monkeypatch.context() as patch, pytest.raises(Misconfigured, match=missing):
                    settings_of(release.container(component, "initContainers"), patch)
        assert not settings_of(give(database, broker).container("api"), monkeypatch).embedded
        # The bundled server's address would silently take the place of the Secret's.
        refused = helm(cluster, "upgrade", {"redis": {"bundled": False}, "existingSecret": "mine"}, check=False)
        assert "set postgres.bundled to false" in refused.stderr


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_autoscaled_pools_are_described_truly_and_keep_their_size_through_an_upgrade(cluster, open_store, monkeypatch):
    with installed(cluster, AUTOSCALED) as notes:
        assert "create secret generic tuneyard-autoscaling" in notes
        tool("kubectl", "scale", "deployment/tuneyard-worker-gpu", "--replicas=5", home=cluster)
        helm(cluster, "upgrade", {**AUTOSCALED, "image": {"tag": "next"}}, "--no-hooks")
        release = Release(cluster)
        scalers = json.loads(tool("kubectl", "get", "scaledobjects", "-o=json", home=cluster).stdout)["items"]
    assert release.objects["Deployment", "tuneyard-worker-gpu"]["spec"]["replicas"] == 5
    with monkeypatch.context() as patch:
        pools = settings_of(release.container("api"), patch).worker_pools
    metrics = Monitor(open_store(worker_pools=pools)).exposition().decode().splitlines()
    for (name, pool), scaler, gpus in zip(pools.items(), scalers, ([], ["cuda:0", "cuda:1"]), strict=True):
        spec = scaler["spec"]
        with monkeypatch.context() as patch:
            worker = settings_of(release.container(spec["scaleTargetRef"]["name"].removeprefix("tuneyard-")), patch)
        assert (worker.worker_name, worker.worker_pools) == (f"{name}/pod-1", pools)
        assert Counter(slot.kind for slot in find_slots(worker, dict.fromkeys(gpus, ""))) == Counter(pool.slots)
        assert spec["maxReplicaCount"] == pool.max_workers == AUTOSCALED["workers"][name]["maxReplicas"]
        source = spec["triggers"][0]["metadata"]
        assert source["url"] == "http://tuneyard-api.default.svc:80/metrics"
        assert f"{source['valueLocation']} 0.0" in metrics and f'"{name}"' in source["valueLocation"]


def test_only_this_releases_workers_may_reach_its_workers(tmp_path):
    objects = Release(tmp_path, AUTOSCALED).objects
    policy = objects["NetworkPolicy", "tuneyard-workers"]["spec"]
    selector = policy["podSelector"]
    assert (policy["policyTypes"], policy["ingress"]) == (["Ingress"], [{"from": [{"podSelector": selector}]}])
    assert selector["matchLabels"]["app.kubernetes.io/instance"] == "tuneyard"
    [pools] = selector["matchExpressions"]
    for (kind, name), found in objects.items():
        if kind in ("Deployment", "StatefulSet", "Job"):
            labels = found["spec"]["template"]["metadata"]["labels"]
            selected = selector["matchLabels"].items() <= labels.items() and labels[pools["key"]] in pools["values"]
            assert selected == name.startswith("tuneyard-worker-")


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
        "TUNEYARD_REQUIRE_CLUSTER": "true",
        "TUNEYARD_REQUIRE_GPU": "true",
        "TUNEYARD_WORKER_ADDRESS": POD["status.podIP"],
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
        ({"redis": {"bundled": False}, "secrets": {"TUNEYARD_BROKER_URL": ""}}, "give TUNEYARD_BROKER_URL"),
        ({"workers": {"cpu": {"replicas": 3, "maxReplicas": 2}}}, "workers.cpu.replicas"),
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
