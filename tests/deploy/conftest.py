import subprocess

import pytest
import yaml

from tests.support import needs


@pytest.fixture
def helm(tmp_path):
    def run(command, *arguments):
        chart = needs.ROOT / "deploy" / "helm" / "gatepost"
        command = [needs.program("helm"), command, chart, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env={"HOME": str(tmp_path)})

    return run


@pytest.fixture
def render(helm):
    """The chart's objects, by kind and name."""

    def objects(*arguments):
        done = helm("template", "--name-template", "gatepost", *arguments)
        assert done.returncode == 0, done.stderr
        return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout)}

    return objects
