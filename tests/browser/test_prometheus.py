import re
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from tests.support.commands import ROOT

RULES = ROOT / "etc/alerts.yaml"


def promtool(*arguments, given=None):
    result = subprocess.run(["promtool", *arguments], input=given, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_passes_the_metrics_and_the_rules_and_manual_name_them(start_daemon):
    daemon = start_daemon({"hosts": [{"name": "g1", "cpu": 4, "memory": "8G", "resources": {"gpu": 2}}]})
    daemon.wait_for(
        daemon.rpc.create_lease({"start": "now", "duration": 600, "resources": {"gpu": 1}}), "Active"
    )
    with build_opener(ProxyHandler({})).open(f"{daemon.url}/metrics") as response:
        text = response.read().decode()
    promtool("check", "metrics", given=text)
    promtool("check", "rules", RULES)
    assert 'haizea_used_resources{resource="gpu"} 1.0' in text
    assert 'haizea_start_lateness_seconds_bucket{le="60.0"}' in text
    assert set(re.findall(r"haizea_\w+", RULES.read_text())) <= set(re.findall(r"haizea_\w+", text))
    documented = re.findall(r"`(haizea_\w+)", (ROOT / "docs/reference/metrics.md").read_text())
    assert set(re.findall(r"# TYPE (haizea_\w+)", text)) == set(documented)


LEADER = {"up": 1, "haizea_leader": 1, "haizea_healthy": 1}
STANDBY = LEADER | {"haizea_leader": 0}
CUT_OFF = STANDBY | {"haizea_healthy": 0}
DEAD = {"up": 0}


@pytest.mark.parametrize(
    ("daemons", "firing"),
    [
        ([LEADER], {}),
        ([LEADER, STANDBY], {}),
        ([LEADER | {"haizea_hosts_silent": 2}, STANDBY], {"HaizeaHostsSilent": 1}),
        ([LEADER, DEAD], {"HaizeaUnreachable": 1}),
        ([LEADER, CUT_OFF], {"HaizeaFailing": 1}),
        ([CUT_OFF, CUT_OFF], {"HaizeaFailing": 2, "HaizeaNoLeader": 1}),
        ([STANDBY, STANDBY], {"HaizeaNoLeader": 1}),
        ([DEAD], {"HaizeaUnreachable": 1, "HaizeaNoLeader": 1}),
    ],
)
def test_which_alerts_fire(tmp_path, daemons, firing):
    series = [
        {"series": f'{name}{{job="haizea",instance="d{index}"}}', "values": f"{value}+0x30"}
        for index, figures in enumerate(daemons)
        for name, value in figures.items()
    ]
    expected = [{"labels": f'{{alertname="{name}"}}', "value": count} for name, count in firing.items()]
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m"}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [query | {"exp_samples": expected}]}
    (file := tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", file)
