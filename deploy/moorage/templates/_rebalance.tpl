{{/* A CronJob's name may have 52 characters. */}}
{{- define "moorage.rebalanceName" -}}
{{- printf "%s-rebalance" (include "moorage.name" . | trunc 42 | trimSuffix "-") -}}
{{- end -}}

{{- define "moorage.rebalanceLabels" -}}
{{ include "moorage.labels" . }}
app.kubernetes.io/component: rebalance
{{- end -}}
