"""Runs the shell steps of examples/github/ulpgate.yml on the host, with stand-ins for the actions between them."""

import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest
import yaml
from history import COMPILE, ROOT, History, git

WORKFLOW = yaml.safe_load((ROOT / "examples/github/ulpgate.yml").read_text())


class Job:
    def __init__(self, ulpgate, event, commit, **settings):
        self.repository, self.cache = ulpgate.folder, ulpgate.folder / "cache"
        self.workspace = ulpgate.folder / "workspace"  # as on a self-hosted runner, it outlasts a job
        self.workspace.mkdir(exist_ok=True)
        self.cache.mkdir(exist_ok=True)
        self.context = {"github.event_name": event, "github.sha": git(self.repository, "rev-parse", commit)}
        self.env = {
            **os.environ,
            **WORKFLOW["env"],
            "PATH": f"{ulpgate.program.parent}:{os.environ['PATH']}",
            "BUILD": f"{COMPILE} mine.so",
            "PLUGIN": "mine.so",
            "BACKEND": "host",
            "GITHUB_EVENT_NAME": event,
            **{name: str(self.workspace / name) for name in ("GPU_LOCK", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")},
            **settings,
        }
        (self.workspace / "GITHUB_STEP_SUMMARY").write_text("")
        self.ran, self.failed, self.log, self.artifacts = [], [], "", {}
        for step in WORKFLOW["jobs"]["gate"]["steps"]:
            self.take(step)
        self.summary = (self.workspace / "GITHUB_STEP_SUMMARY").read_text()

    def evaluate(self, expression):
        python = re.sub(r"\b(github|steps)\.[\w.]+", lambda name: repr(self.context.get(name[0], "")), expression)
        python = python.replace("&&", " and ").replace("!", " not ").strip("${} ")
        return eval(python, {"cancelled": bool, "hashFiles": lambda path: (self.workspace / path).exists()})

    def expand(self, table):
        return {key: re.sub(r"\$\{\{.*?\}\}", lambda m: self.evaluate(m[0]), str(text)) for key, text in table.items()}

    def take(self, step):
        condition = step.get("if", "True")
        if (self.failed and "cancelled()" not in condition) or not self.evaluate(condition):
            return
        if "uses" in step:
            getattr(self, re.search(r"(\w+)@", step["uses"])[1])(self.expand(step["with"]))
            return
        outputs = self.workspace / "GITHUB_OUTPUT"
        outputs.write_text("")
        env = {**self.env, **self.expand(step.get("env", {}))}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=self.workspace, env=env, capture_output=True, text=True)
        self.log += done.stdout + done.stderr
        self.ran.append(step["name"])
        self.failed += [step["name"]] if done.returncode else []
        for name, value in (line.split("=", 1) for line in outputs.read_text().splitlines()):
            self.context[f"steps.{step['id']}.outputs.{name}"] = value

    def checkout(self, given):
        tree = self.workspace / given["path"]
        shutil.rmtree(tree, ignore_errors=True)
        git(self.workspace, "init", "--template=", tree)
        commit = given.get("ref", self.context["github.sha"])
        git(tree, "fetch", f"--depth={given.get('fetch-depth', 1)}", self.repository, commit)
        git(tree, "checkout", commit)

    def restore(self, given):
        if (self.cache / given["key"]).exists():
            shutil.copy(self.cache / given["key"], self.workspace / given["path"])

    def save(self, given):
        shutil.copy(self.workspace / given["path"], self.cache / given["key"])

    def artifact(self, given):
        self.artifacts = {path.name: path.read_bytes() for path in (self.workspace / given["path"]).iterdir()}


@pytest.fixture
def repository(ulpgate):
    History(ulpgate.folder).line(3, rounding=[2])


@pytest.mark.usefixtures("repository")
def test_a_push_stores_the_baseline_that_a_harmless_pull_request_passes_against(ulpgate):
    push = Job(ulpgate, "push", "c0")
    assert push.failed == [], push.log
    request = Job(ulpgate, "pull_request", "c1", GATE="error,bits")  # a busy machine must not fail the test
    assert request.failed == [], request.log
    assert not any(name.startswith("Judge the base") for name in request.ran)
    assert request.artifacts["base.h5"] == push.artifacts["new.h5"]
    assert ulpgate.results("report", "workspace/results/new.h5")[0]["time_change"]
    assert "swiglu" in request.summary
    assert all(b"<html" in request.artifacts[name] for name in ("compare.html", "report.html"))
    assert ET.fromstring(request.artifacts["report.xml"]).find(".//testcase") is not None


@pytest.mark.usefixtures("repository")
def test_a_legal_rounding_fails_the_gate_with_no_stored_baseline(ulpgate):
    request = Job(ulpgate, "pull_request", "c2")
    assert request.failed == ["Compare with the base"], request.log
    assert "d_up" in request.summary
    assert ET.fromstring(request.artifacts["compare.xml"]).find(".//failure") is not None


@pytest.mark.usefixtures("repository")
def test_a_required_result_that_is_absent_fails_and_stores_no_baseline(ulpgate):
    push = Job(ulpgate, "push", "c0", REQUIRE="*/absent")
    assert len(push.failed) == 1
    assert "no result matches --require" in push.log
    assert list(push.cache.iterdir()) == []
