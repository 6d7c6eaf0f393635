"""The dashboard and the alerts, against a real Prometheus that scrapes a real gateway."""

import json
import math
import subprocess

import httpx
import pytest
import yaml

from tests.admin.scene import SECRET, of_every_kind, scene
from tests.support import needs
from tests.support.harness import eventually, free_port, listening

RULES = needs.ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((needs.ROOT / "deploy/grafana/dashboards/gatepost.json").read_bytes())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
ALERTS = [
    rule
    for rule in yaml.safe_load((RULES / "alerts.yml").read_bytes())["groups"][0]["rules"]
    if "alert" in rule
]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    program, port, folder = needs.program("prometheus"), free_port(), tmp_path_factory.mktemp("prometheus")
    with (
        scene(tmp_path_factory.mktemp("enforcing")) as enforcing,
        scene(tmp_path_factory.mktemp("observing"), mode="observe") as observing,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False) as api,
    ):
        config = yaml.safe_load((RULES / "prometheus.yml").read_bytes())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(RULES / name) for name in config["rule_files"]]
        targets = [at.gateway.admin.removeprefix("http://") for at in (enforcing, observing)]
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))

        def query(expression):
            response = api.get("/query", params={"query": expression})
            assert response.status_code in (200, 503), response.text  # 503 while it starts
            found = response.json()["data"]["result"] if response.is_success else []
            return [each for each in found if math.isfinite(float(each["value"][1]))]

        of_every_kind(enforcing)
        observing.agent.call("query", rows=11)
        with listening([program, f"--web.listen-address=127.0.0.1:{port}"], port, cwd=folder):
            # A rate needs traffic between two scrapes.
            eventually(lambda: len(query("up == 1")) == 2)
            observing.agent.call("query", rows=11)
            enforcing.agent.call("echo", text=SECRET)
            for _ in range(20):
                enforcing.agent.call("scarce")
            yield query


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_each_panel_has_data(ask, panel):
    assert panel["targets"]
    for target in panel["targets"]:
        for upstream in (".*", "app"):
            query = target["expr"].replace("$upstream", upstream)
            query = query.replace("$__rate_interval", "5m").replace("$__range", "1h")
            eventually(lambda query=query: ask(query))


def test_the_upstream_menu_has_every_upstream(ask):
    variable = next(each for each in DASHBOARD["templating"]["list"] if each["name"] == "upstream")
    metric, label = variable["query"].removeprefix("label_values(").removesuffix(")").split(", ")
    assert {each["metric"][label] for each in ask(metric)} == {"app", "broken"}


def test_real_trouble_raises_its_alerts_and_no_others(ask):
    expected = {
        ("GatepostRugPull", "app"),
        ("GatepostRefusalSpike", "app"),
        ("GatepostUpstreamDown", "broken"),
    }
    eventually(
        lambda: (
            {(each["metric"]["alertname"], each["metric"].get("upstream")) for each in ask("ALERTS")}
            == expected
        )
    )


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(arguments):
    done = subprocess.run(
        [needs.program("promtool"), *arguments.split()], cwd=RULES, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_has_a_case_that_fires_and_a_documented_action(alert):
    groups = yaml.safe_load((RULES / "alerts_test.yml").read_bytes())["tests"]
    assert any(
        case["alertname"] == alert["alert"] and case["exp_alerts"]
        for group in groups
        for case in group["alert_rule_test"]
    )
    [row] = [
        line
        for line in (needs.ROOT / "docs/monitoring.md").read_text("utf-8").splitlines()
        if line.startswith(f"| `{alert['alert']}`")
    ]
    assert alert["annotations"]["action"] in row
