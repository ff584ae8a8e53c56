{{- if .Values.rebalance.enabled }}
{{- $name := include "moorage.rebalanceName" . -}}
{{- $values := .Values.rebalance -}}
{{- $config := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" -}}
{{- $policy := dict "apiVersion" "descheduler/v1alpha2" "kind" "DeschedulerPolicy" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "moorage.rebalanceLabels" . | nindent 4 }}
data:
  config.yaml: | {{- merge $config ($values.schedulerConfig | default dict) | toYaml | nindent 4 }}
  {{- if $values.policy }}
  policy.yaml: | {{- merge $policy $values.policy | toYaml | nindent 4 }}
  {{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "moorage.rebalanceLabels" . | nindent 4 }}
spec:
  schedule: {{ $values.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A run that stopped did so for a reason, and must not be tried again at once.
      backoffLimit: 0
      template:
        metadata:
          labels: {{- include "moorage.rebalanceLabels" . | nindent 12 }}
          annotations: {{ toJson .Values.podAnnotations }}
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $name }}
          priorityClassName: {{ .Values.priorityClassName | quote }}
          imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
          nodeSelector: {{ toJson .Values.nodeSelector }}
          tolerations: {{ toJson .Values.tolerations }}
          containers:
            - name: rebalance
              {{- include "moorage.image" . | nindent 14 }}
              args:
                - rebalance
                - --live
                - --config=/etc/moorage/config.yaml
                - --logging-format={{ .Values.logFormat }}
                {{- if $values.policy }}
                - --policy=/etc/moorage/policy.yaml
                {{- end }}
                {{- if $values.execute }}
                - --execute
                {{- end }}
                {{- range $values.extraArgs }}
                - {{ quote . }}
                {{- end }}
              resources: {{- toYaml $values.resources | nindent 16 }}
              securityContext: {{- include "moorage.securityContext" . | nindent 16 }}
              volumeMounts:
                - {name: config, mountPath: /etc/moorage, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: config
              configMap:
                name: {{ $name }}
            - name: scratch
              emptyDir: {}
{{- end }}
