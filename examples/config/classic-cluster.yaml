# Three nodes and one pod, to follow through classic-policy.yaml.
apiVersion: v1
kind: Node
metadata: {name: large}
status:
  capacity: {cpu: "8", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: small
  labels: {ssd: "true"}
status:
  capacity: {cpu: "2", memory: 8Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: old
  labels: {retiring: "true"}
status:
  capacity: {cpu: "8", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata: {name: api}
spec:
  containers:
    - name: api
      image: nginx:1.27
      resources:
        requests: {cpu: "1", memory: 2Gi}
