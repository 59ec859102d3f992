"""Each alert fires on the trouble that it names, and none on a sound cluster. promtool runs them."""

import json
from pathlib import Path

import pytest
import yaml

from harness import environment

RULES = Path(__file__).parent.parent / "deploy" / "helm" / "files" / "alerts.yaml"
MINUTES = 30
# Each series as a first value, and what each minute adds. None is one that is gone.
SOUND = {
    "up{}": "1+0",
    "varve_raft_has_leader{}": "1+0",
    "varve_raft_is_leader{}": "1+0",
    'varve_raft_member_reachable{member="a:1"}': "1+0",
    'varve_raft_member_lag_entries{member="a:1"}': "10+0",
    "varve_raft_term{}": "3+0",
    "varve_alarms{}": "0+0",
    'varve_raft_fsync_duration_seconds_bucket{le="0.01"}': "0+1000",
    'varve_raft_fsync_duration_seconds_bucket{le="1"}': "0+1000",
    'varve_raft_fsync_duration_seconds_bucket{le="+Inf"}': "0+1000",
    "varve_disk_size_bytes{}": "100+0",
    "varve_disk_free_bytes{}": "50+0",
    "varve_last_backup_age_seconds{}": "1000+0",
    "varve_backup_interval_seconds{}": "900+0",
    "varve_job_delay_seconds{}": "1+0",
    'varve_jobs_total{kind="backup",outcome="error"}': "1+0",
    "varve_gateway_ready{}": "1+0",
    'varve_requests_total{status="200"}': "0+1000",
    'varve_requests_total{status="501"}': "0+1000",
    'varve_requests_total{status="503"}': "0+1",
    "varve_requests_shed_total{}": "0+1",
    'varve_blockstore_calls_total{outcome="not_found"}': "0+1000",
    'varve_blockstore_calls_total{outcome="error"}': "0+1",
    # A spare node, whose state is not the cluster's.
    'varve_raft_is_leader{pod="spare"}': "0+0",
    'varve_job_delay_seconds{pod="spare"}': "0+0",
    'varve_last_backup_age_seconds{pod="spare"}': "1500+60",
}
TROUBLES = {
    "VarveTargetDown": {"up{}": "0+0"},
    "VarveNoLeader": {"varve_raft_has_leader{}": "0+0"},
    "VarveMemberUnreachable": {'varve_raft_member_reachable{member="a:1"}': "0+0"},
    "VarveMemberLagging": {'varve_raft_member_lag_entries{member="a:1"}': "0+1000"},
    "VarveFrequentElections": {"varve_raft_term{}": "3+1"},
    "VarveAlarm": {"varve_alarms{}": "1+0"},
    "VarveSlowDisk": {'varve_raft_fsync_duration_seconds_bucket{le="0.01"}': "0+900"},
    "VarveDiskNearlyFull": {"varve_disk_free_bytes{}": "10+0"},
    "VarveBackupOverdue": {"varve_last_backup_age_seconds{}": "2000+60"},
    "VarveJobsWaiting": {"varve_job_delay_seconds{}": "0+60"},
    "VarveJobsFailing": {'varve_jobs_total{kind="backup",outcome="error"}': "0+1"},
    "VarveGatewayNotReady": {'varve_gateway_ready{pod="another"}': "0+0"},
    "VarveNoGateway": {"varve_gateway_ready{}": None},
    "VarveRequestsFailing": {'varve_requests_total{status="503"}': "0+200"},
    "VarveOverloaded": {"varve_requests_shed_total{}": "0+200"},
    "VarveBlockstoreFailing": {'varve_blockstore_calls_total{outcome="error"}': "0+200"},
}
NODES_GONE = {"varve_raft_has_leader{}": None}
BACKUPS_OFF = {"varve_last_backup_age_seconds{}": "9000+60", "varve_backup_interval_seconds{}": "0+0"}


def test_every_alert_has_a_case():
    assert {
        rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    } == TROUBLES.keys()


@pytest.mark.parametrize(
    ("alert", "changes"), [(None, {}), (None, BACKUPS_OFF), ("VarveNoLeader", NODES_GONE), *TROUBLES.items()]
)
def test_what_fires(sandbox, alert, changes):
    series = [
        {"series": name.replace("{", '{job="varve-node",instance="a",'), "values": f"{values}x{MINUTES}"}
        for name, values in (SOUND | changes).items()
        if values
    ]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    case = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}],
    }
    (sandbox.directory / "case.yaml").write_text(json.dumps(case))
    assert "SUCCESS" in sandbox.output_of([environment.promtool_binary(), "test", "rules", "case.yaml"], {})
