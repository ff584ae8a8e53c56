# Three workers with about 1.5 cpu free on each, and a GPU node that is kept for training jobs.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {kubernetes.io/hostname: worker-1, topology.kubernetes.io/zone: zone-a, disktype: ssd}
status: {capacity: {cpu: 4, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels: {kubernetes.io/hostname: worker-2, topology.kubernetes.io/zone: zone-b, disktype: ssd}
status: {capacity: {cpu: 4, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-3
  labels: {kubernetes.io/hostname: worker-3, topology.kubernetes.io/zone: zone-c}
status: {capacity: {cpu: 4, memory: 32Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1, topology.kubernetes.io/zone: zone-a}
spec:
  taints: [{key: dedicated, value: training, effect: NoSchedule}]
status: {capacity: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 2}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 6
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      priorityClassName: serving
      containers:
        - name: api
          image: example.com/api:3
          resources: {requests: {cpu: 1250m, memory: 2Gi}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: serving}
value: 1000
