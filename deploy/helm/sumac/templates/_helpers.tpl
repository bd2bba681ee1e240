{{/* Names and labels that the templates share. */}}

{{/* At most 52 characters: a StatefulSet adds 11 in a label of its pods. */}}
{{- define "sumac.name" -}}
{{- $name := contains "sumac" .Release.Name | ternary .Release.Name (print .Release.Name "-sumac") -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "sumac.selector" -}}
app.kubernetes.io/name: sumac
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sumac.labels" -}}
{{ include "sumac.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes the chart's context, and a suffix for the name. Ends inside `labels`. */}}
{{- define "sumac.metadata" -}}
{{- $ := first . -}}
metadata:
  name: {{ include "sumac.name" $ }}{{ last . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "sumac.labels" $ | nindent 4 }}
{{- end -}}

{{- define "sumac.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (print (include "sumac.name" .) "-tls") -}}
{{- end -}}

{{- define "sumac.tokenSecret" -}}
{{- .Values.tokens.existingSecret | default (print (include "sumac.name" .) "-tokens") -}}
{{- end -}}

{{- /* Empty without one. An upgrade that reuses the values of an older chart has no callers. */}}
{{- define "sumac.callersSecret" -}}
{{- (.Values.callers | default dict).existingSecret | default "" -}}
{{- end -}}
