"""A real Kubernetes API on loopback. It judges and stores objects, and runs no pods."""

import json
import ssl
import subprocess

import httpx

from tests.support.needs import need_program
from tests.support.servers import Server, free_port

TOKEN = "test"


def record(**fields):
    return {"type": "object", "properties": fields}


def keda_definitions():
    """KEDA's resources, with only the fields that the chart uses, so that the API refuses any other."""
    text, number = {"type": "string"}, {"type": "integer"}
    trigger = record(
        type=text, metadata={"type": "object", "additionalProperties": text}, authenticationRef=record(name=text)
    )
    autoscaler = record(name=text, behavior=record(scaleDown=record(stabilizationWindowSeconds=number)))
    specs = {
        "ScaledObject": record(
            scaleTargetRef=record(name=text),
            advanced=record(horizontalPodAutoscalerConfig=autoscaler),
            triggers={"type": "array", "items": trigger},
            **dict.fromkeys(["minReplicaCount", "maxReplicaCount", "pollingInterval", "cooldownPeriod"], number),
        ),
        "TriggerAuthentication": record(
            secretTargetRef={"type": "array", "items": record(parameter=text, name=text, key=text)}
        ),
    }
    for kind, spec in specs.items():
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        version = {
            "name": "v1alpha1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": record(spec=spec)},
        }
        yield {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{names['plural']}.keda.sh"},
            "spec": {"group": "keda.sh", "scope": "Namespaced", "names": names, "versions": [version]},
        }


class Etcd(Server):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def command(self):
        peers = f"http://127.0.0.1:{free_port()}"
        clients = [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        cluster = [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]
        return [need_program("etcd"), *clients, f"--listen-peer-urls={peers}", *cluster, "--unsafe-no-fsync"]

    def answers(self):
        return httpx.get(f"{self.url}/health", trust_env=False).is_success


class KubernetesApi(Server):
    """Its `folder` is a home with a kubeconfig for it."""

    def __init__(self, etcd):
        super().__init__()
        self.etcd = etcd
        self.url = f"https://127.0.0.1:{self.port}"

    def prepare(self):
        make_key = [need_program("openssl"), "genrsa", "-out", "accounts.key", "2048"]
        subprocess.run(make_key, cwd=self.folder, check=True, capture_output=True)
        (self.folder / "tokens").write_text(f"{TOKEN},admin,admin,system:masters\n")
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": "apiserver.crt"}}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))

    def command(self):
        local = ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
        accounts = [f"--service-account-{use}-file=accounts.key" for use in ("key", "signing-key")]
        accounts += [f"--service-account-issuer={self.url}", "--token-auth-file=tokens"]
        places = [f"--secure-port={self.port}", f"--etcd-servers={self.etcd.url}", "--cert-dir=."]
        return [need_program("kube-apiserver"), *local, *accounts, *places, "--service-cluster-ip-range=10.0.0.0/24"]

    def answers(self):
        trust = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        with httpx.Client(verify=trust, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as client:
            return all(client.get(self.url + path).is_success for path in ("/readyz", "/api/v1/namespaces/default"))
