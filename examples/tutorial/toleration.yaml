apiVersion: v1
kind: Pod
metadata:
  name: sonar
  labels:
    app: sonar
spec:
  containers:
    - name: main
      image: example.com/sonar:1
  nodeSelector:
    kubernetes.io/hostname: node-3
  tolerations:
    - {key: reserved, value: sonar, effect: NoSchedule}
    - {key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
