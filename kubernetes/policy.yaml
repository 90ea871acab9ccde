# Each key is a file in /etc/verdictd. Apply an edit, and the pods follow it with no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: verdictd-policy
  labels: {app.kubernetes.io/name: verdictd}
data:
  policy.yaml: |
    # policies/school.yaml shows feeds, groups and schedules. It needs each of policies/essentials-*.txt as a further key.
    timezone: UTC  # a container's clock knows no other: name yours before you add a schedule
    thresholds: {block: 0.85, warn: 0.60}
    whitelist:
      - {file: allowed.txt}
    blacklist:
      - lure.example
    tests:
      - {url: "https://school.example/", verdict: ALLOW}
      - {url: "https://lure.example/", verdict: BLOCK}
  allowed.txt: |
    school.example
