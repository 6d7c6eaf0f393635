"""The library and the examples, on OPA's own tools. tests/policy/test_testing.py runs them embedded."""

import json
import os
import subprocess

import pytest

from tests.support import needs

POLICIES = needs.ROOT / "policies"
FOLDERS = [POLICIES / "library", *sorted((POLICIES / "examples").iterdir())]
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def run(program, *arguments):
    env = os.environ | {"REGAL_DISABLE_CHECK_VERSION": "true"}
    done = subprocess.run([needs.program(program), *arguments], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@each_folder
def test_it_compiles_strictly_beside_the_library(folder):
    assert run("opa", "check", "--strict", *{folder, FOLDERS[0]}) == ""


def test_the_examples_can_be_copied_together_and_none_opens_what_another_closes():
    run("opa", "check", "--strict", POLICIES)
    assert run("opa", "eval", "-f", "raw", "-d", POLICIES, "data.gatepost.allow").strip() == ""


@each_folder
def test_its_tests_pass_on_opa(folder):
    assert len(json.loads(run("opa", "test", "--format", "json", folder))) >= 2


def test_regal_finds_nothing():
    summary = json.loads(run("regal", "lint", "--format", "json", POLICIES))["summary"]
    assert (summary["files_scanned"], summary["num_violations"]) == (len(list(POLICIES.rglob("*.rego"))), 0)
