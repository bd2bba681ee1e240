{{- /* A random token at first, and from then on whatever the secret holds. */ -}}
{{- if and .Values.tokens.enabled (not .Values.tokens.existingSecret) (not (include "sumac.callersSecret" .)) }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (include "sumac.tokenSecret" .) -}}
apiVersion: v1
kind: Secret
{{ include "sumac.metadata" (list . "-tokens") }}
data:
  {{ quote .Values.tokens.key }}: {{ dig "data" .Values.tokens.key "" $old | default (randAlphaNum 43 | b64enc) }}
{{- end }}
