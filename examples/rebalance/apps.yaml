# Three workloads to pile onto one node: one that may move freely, one under a budget, and a lone replica.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: example.com/web:1
          resources:
            requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: search}
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: main
          image: example.com/search:1
          resources:
            requests: {cpu: 600m, memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: search}
spec:
  minAvailable: 2
  selector:
    matchLabels: {app: search}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mailer}
spec:
  replicas: 1
  selector:
    matchLabels: {app: mailer}
  template:
    metadata:
      labels: {app: mailer}
    spec:
      containers:
        - name: main
          image: example.com/mailer:1
          resources:
            requests: {cpu: "1", memory: 512Mi}
