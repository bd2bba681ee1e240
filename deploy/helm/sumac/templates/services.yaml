{{- /* A mesh would else go by the port's name, and take TLS for plain HTTP/2. */ -}}
{{- $protocol := .Values.tls.enabled | ternary "tls" "grpc" -}}
# One address for all replicas. Each connection stays with the replica that it first reached.
apiVersion: v1
kind: Service
{{ include "sumac.metadata" (list . "") }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "sumac.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $protocol }}}
---
# An address for each ready replica, and a name for each. The metrics are only here, where no
# load balancer can publish them.
apiVersion: v1
kind: Service
{{ include "sumac.metadata" (list . "-headless") }}
    app.kubernetes.io/component: headless
spec:
  clusterIP: None
  selector:
    {{- include "sumac.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $protocol }}}
    - {name: metrics, port: 9464, targetPort: metrics}
