{{- /* Refuses values that contradict each other. values.schema.json checks each one alone. */ -}}

{{- with .Values.drain }}
  {{- if and .gracePeriod (le (float64 .gracePeriod) (addf .delay .timeout)) }}
    {{- fail (printf "drain.gracePeriod is %v, so calls could be killed; make it more than drain.delay (%v) and drain.timeout (%v) together, or leave it unset" .gracePeriod .delay .timeout) }}
  {{- end }}
{{- end }}

{{- $owners := dict "listen" "listenAddress" "metrics-listen" "listenAddress" "health-listen" "listenAddress" "drain-delay" "drain.delay" "drain-timeout" "drain.timeout" "cuda" "gpu.count" "data-root" "data.existingClaim" "token-file" "tokens.existingSecret" "callers" "callers.existingSecret" "tls-cert" "tls.existingSecret" "tls-key" "tls.existingSecret" "tls-client-ca" "tls.clientCaSecret" }}
{{- range $flag, $_ := .Values.flags }}
  {{- with get $owners $flag }}
    {{- fail (printf "flags.%s is the chart's to set; use %s" $flag .) }}
  {{- end }}
{{- end }}

{{- with .Values.tls }}
  {{- if and (not .enabled) (or .mutual .existingSecret) }}
    {{- fail "tls.mutual or tls.existingSecret is set, but tls.enabled is false; turn it on, or unset them" }}
  {{- end }}
  {{- if and .clientCaSecret (not .mutual) }}
    {{- fail (printf "tls.clientCaSecret is %s, but no caller would be checked against it; set tls.mutual=true" .clientCaSecret) }}
  {{- end }}
{{- end }}

{{- if and .Values.tokens.existingSecret (not .Values.tokens.enabled) }}
  {{- fail (printf "tokens.existingSecret is %s, but tokens.enabled is false; turn it on, or unset the secret" .Values.tokens.existingSecret) }}
{{- end }}

{{- if and .Values.tokens.existingSecret (include "sumac.callersSecret" .) }}
  {{- fail "tokens.existingSecret and callers.existingSecret are both set, but the callers have their own tokens; unset one" }}
{{- end }}

{{- if and .Values.data.existingClaim .Values.data.volume }}
  {{- fail "data.existingClaim and data.volume are both set, but there is one data root; unset one" }}
{{- end }}

{{- with .Values.autoscaling }}
  {{- if and .enabled (gt (int .minReplicas) (int .maxReplicas)) }}
    {{- fail (printf "autoscaling.minReplicas is %v, more than the %v of autoscaling.maxReplicas; raise that" .minReplicas .maxReplicas) }}
  {{- end }}
{{- end }}
