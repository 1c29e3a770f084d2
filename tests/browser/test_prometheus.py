import re
import subprocess
from urllib.request import ProxyHandler, build_opener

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
    documented = re.findall(r"`(haizea_\w+)", (ROOT / "docs/metrics.md").read_text())
    assert set(re.findall(r"# TYPE (haizea_\w+)", text)) == set(documented)
