-- A stored cluster of format 1, which every release must open. Do not edit it to make a test pass.
-- Ten seconds ago node "a" got a NoExecute taint, which the ReplicaSet's pod tolerates for sixty.
PRAGMA application_id = 1297043282;
PRAGMA user_version = 1;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE objects (kind TEXT NOT NULL, key TEXT NOT NULL, node TEXT NOT NULL, document TEXT NOT NULL,
  PRIMARY KEY (kind, key));

INSERT INTO objects VALUES ('Node', 'a', '', '{"apiVersion": "v1", "kind": "Node",
  "metadata": {"name": "a", "uid": "a42a75c2-df21-8000-8000-000000000007", "creationTimestamp": "2026-01-01T00:00:00Z"},
  "spec": {"taints": [{"key": "old", "effect": "NoExecute"}]},
  "status": {"capacity": {"cpu": "4", "pods": "9"}, "allocatable": {"cpu": "4", "pods": "9"}}}');
INSERT INTO objects VALUES ('ReplicaSet', 'default/web', '', '{"apiVersion": "apps/v1", "kind": "ReplicaSet",
  "metadata": {"name": "web", "namespace": "default", "uid": "3be7c6fe-df21-8000-8000-000000000008", "generation": 1},
  "spec": {"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": {
    "metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": "web:1"}]}}}}');
INSERT INTO objects VALUES ('Pod', 'default/web-npt8m', 'a', '{"apiVersion": "v1", "kind": "Pod",
  "metadata": {"name": "web-npt8m", "namespace": "default", "uid": "1af2a98b-df21-8000-8000-00000000000a",
    "creationTimestamp": "2026-01-01T00:00:00Z", "labels": {"app": "web"}, "ownerReferences": [{"apiVersion": "apps/v1",
    "kind": "ReplicaSet", "name": "web", "uid": "3be7c6fe-df21-8000-8000-000000000008", "controller": true}]},
  "spec": {"containers": [{"name": "main", "image": "web:1"}],
    "tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]},
  "status": {"phase": "Running", "startTime": "2026-01-01T00:00:00Z", "conditions": [{"type": "Ready", "status": "True"}]}}');

INSERT INTO settings VALUES ('seed', '0');
INSERT INTO settings VALUES ('configuration', 'null');
INSERT INTO settings VALUES ('warnings', '[["missing-budgets", "the dump has no PodDisruptionBudgets"]]');
INSERT INTO settings VALUES ('state', '{
  "controllers": {
    "Kubelets": {"dirty": [], "timers": {}, "starting": [], "stopping": [], "blocked": []},
    "GarbageCollector": {"dirty": [], "timers": {}},
    "NodeLifecycle": {"dirty": [], "timers": {}},
    "NodeTainter": {"dirty": [], "timers": {}, "waiting": [], "lastTainted": {}},
    "TaintEviction": {"dirty": [], "timers": {"default/web-npt8m": 1767225660.0}},
    "PodGarbageCollector": {"dirty": [], "timers": {}},
    "Attachments": {"dirty": [], "timers": {}},
    "Ownership": {"dirty": [], "timers": {}},
    "Autoscalers": {"dirty": [], "timers": {}},
    "ReplicaSet": {"dirty": [], "timers": {}},
    "ReplicationController": {"dirty": [], "timers": {}},
    "Deployment": {"dirty": [], "timers": {}, "progress": {}},
    "StatefulSet": {"dirty": [], "timers": {}},
    "DaemonSet": {"dirty": [], "timers": {}},
    "Job": {"dirty": [], "timers": {}, "failures": {}, "dismissed": []},
    "JobDeadlines": {"dirty": [], "timers": {}},
    "CronJob": {"dirty": [], "timers": {}},
    "EphemeralVolumes": {"dirty": [], "timers": {}},
    "PersistentVolume": {"dirty": [], "timers": {}},
    "PersistentVolumeClaim": {"dirty": [], "timers": {}},
    "DisruptionController": {"dirty": [], "timers": {}},
    "PodControl": {"refused": [], "injections": {}}},
  "world": {
    "now": 1767225610.0, "admissionPlugins": [], "failedNodes": [], "addressesGiven": 1, "loops": [],
    "gaps": {"claims": [], "kinds": ["PodDisruptionBudget"], "pods": false},
    "server": {"serial": 10, "unseenQuotaUsage": {}},
    "events": {"serial": 1, "events": [["Pod", "default", "web-npt8m", "1af2a98b-df21-8000-8000-00000000000a", "Normal",
      "Started", "Started container main", "kubelet", 1, 1767225600.0, 1767225600.0, 1]]}}}');
