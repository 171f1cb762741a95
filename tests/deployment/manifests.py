"""What the Dockerfile, the Compose file and the chart say, as read by their own tools where those run here."""

import base64
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field

import yaml

from tests.support.needs import ROOT, need_program

POD = {"metadata.name": "pod-1", "status.podIP": "127.0.0.1"}


@dataclass
class Container:
    target: str
    """The Dockerfile's stage."""
    arguments: list
    environment: dict
    probes: list = field(default_factory=list)
    """Each is a command, or a path to get."""
    grace_seconds: int = 10


def tool(name, *arguments, home, input=None, check=True):
    """Run a program that knows of no cluster or engine but what is configured in `home`."""
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}
    command = [need_program(name), *map(str, arguments)]
    done = subprocess.run(command, env=variables, cwd=home, input=input, capture_output=True, text=True, timeout=300)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def stage(target):
    """The Dockerfile's instructions for a stage and those that it is built from, as lists of arguments by keyword."""
    stages = {}
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        keyword, _, rest = line.partition(" ")
        if keyword == "FROM":
            base, _, name = rest.split()
            current = stages[name] = {key: [*values] for key, values in stages.get(base, {}).items()}
        elif keyword.isupper():
            current.setdefault(keyword, []).append(rest)
    return stages[target]


def compose(home, *options, env="POSTGRES_PASSWORD=secret1", check=True):
    """`docker-compose config` on a copy of the file, beside a .env of the test's own."""
    shutil.copy(ROOT / "docker-compose.yml", home)
    (home / ".env").write_text(env)
    return tool("docker-compose", *options, "config", "--format=json", home=home, check=check)


def compose_services(home, *options, **more):
    return json.loads(compose(home, *options, **more).stdout)["services"]


def compose_container(service):
    minutes, seconds = re.fullmatch(r"(?:(\d+)m)?(\d+)s", service.get("stop_grace_period", "10s")).groups(0)
    probes = [service["healthcheck"]["test"][1:]] if "healthcheck" in service else []
    grace = 60 * int(minutes) + int(seconds)
    return Container(service["build"]["target"], service["command"], service["environment"], probes, grace)


def helm(home, verb, values, *options, check=True):
    (home / "values.json").write_text(json.dumps(values))
    return tool("helm", verb, "tuneyard", ROOT / "helm", "--values=values.json", *options, home=home, check=check)


class Release:
    """The chart's objects for some values or, without any, those that the cluster has now."""

    def __init__(self, home, values=None):
        if values is None:
            found = json.loads(tool("kubectl", "get", "secrets,deployments,jobs", "-o=json", home=home).stdout)["items"]
        else:
            self.text = helm(home, "template", values).stdout
            found = yaml.safe_load_all(self.text)
        self.objects = {(o["kind"], o["metadata"]["name"]): o for o in found if o}

    def pod(self, component):
        kinds = ("Deployment", "StatefulSet", "Job")
        [found] = [o for (kind, name), o in self.objects.items() if kind in kinds and name == f"tuneyard-{component}"]
        return found["spec"]["template"]["spec"]

    def secret(self, name):
        data = self.objects["Secret", name].get("data") or {}
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def container(self, component, among="containers"):
        """With the environment and the arguments that the kubelet would give it."""
        pod = self.pod(component)
        [spec] = pod[among]
        variables = {}
        for source in spec.get("envFrom", []):
            variables |= self.secret(source["secretRef"]["name"])

        def expanded(text):
            return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)

        for variable in spec.get("env", []):
            match variable:
                case {"name": name, "valueFrom": {"secretKeyRef": source}}:
                    variables[name] = self.secret(source["name"])[source["key"]]
                case {"name": name, "valueFrom": {"fieldRef": source}}:
                    variables[name] = POD[source["fieldPath"]]
                case {"name": name}:
                    variables[name] = expanded(variable.get("value", ""))
        arguments = [expanded(word) for word in spec["args"]]
        probes = [probe["httpGet"]["path"] for key, probe in spec.items() if "Probe" in key and "httpGet" in probe]
        target = spec["image"].partition(":")[0].removeprefix("tuneyard-")
        return Container(target, arguments, variables, probes, pod.get("terminationGracePeriodSeconds", 30))
