{{- /* A StatefulSet for its DNS names alone: a stored tensor is reached through its replica's. */ -}}
{{- $tls := .Values.tls }}
{{- $drain := .Values.drain }}
{{- $gpus := int .Values.gpu.count }}
{{- $data := .Values.data.volume }}
{{- with .Values.data.existingClaim }}
  {{- $data = dict "persistentVolumeClaim" (dict "claimName" . "readOnly" true) }}
{{- end }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if $gpus }}
  {{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource (toString $gpus))) }}
{{- end }}
{{- /* Each is mounted as a folder: the kubelet never updates a file mounted by subPath. */}}
{{- $secrets := dict }}
{{- if $tls.enabled }}
  {{- $_ := set $secrets "tls" (list (include "sumac.tlsSecret" .) "tls.crt" "tls.key") }}
{{- end }}
{{- if $tls.mutual }}
  {{- $_ := set $secrets "client-ca" (list ($tls.clientCaSecret | default (include "sumac.tlsSecret" .)) "ca.crt") }}
{{- end }}
{{- $callers := include "sumac.callersSecret" . }}
{{- $callersKey := (.Values.callers | default dict).key | default "callers.json" }}
{{- if $callers }}
  {{- $_ := set $secrets "callers" (list $callers $callersKey) }}
{{- else if .Values.tokens.enabled }}
  {{- $_ := set $secrets "tokens" (list (include "sumac.tokenSecret" .) .Values.tokens.key) }}
{{- end }}
{{- /* An upgrade that reuses the values of an older chart has no s3. */}}
{{- $s3 := .Values.s3 | default dict }}
{{- $env := list }}
{{- with $s3.existingSecret }}
  {{- $key := $s3.key | default "credentials" }}
  {{- $_ := set $secrets "s3" (list . $key) }}
  {{- $env = append $env (dict "name" "AWS_SHARED_CREDENTIALS_FILE" "value" (print "/etc/sumac/s3/" $key)) }}
{{- end }}
{{- range $name, $value := dict "AWS_ENDPOINT_URL" $s3.endpoint "AWS_REGION" $s3.region }}
  {{- if $value }}
    {{- $env = append $env (dict "name" $name "value" $value) }}
  {{- end }}
{{- end -}}

apiVersion: apps/v1
kind: StatefulSet
{{ include "sumac.metadata" (list . "") }}
spec:
  serviceName: {{ include "sumac.name" . }}-headless
  podManagementPolicy: Parallel
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- else if .Release.IsUpgrade }}
  {{- /* To leave the field out of an upgrade would set it back to 1. */}}
  {{- $running := lookup "apps/v1" "StatefulSet" .Release.Namespace (include "sumac.name" .) }}
  replicas: {{ dig "spec" "replicas" (max .Values.replicas .Values.autoscaling.minReplicas) $running }}
  {{- end }}
  minReadySeconds: {{ .Values.minReadySeconds | default 0 }}
  selector:
    matchLabels:
      {{- include "sumac.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "sumac.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # The server reads SUMAC_* variables, which a service called sumac would also define.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $drain.gracePeriod | default (addf $drain.delay $drain.timeout 5 | ceil) | int }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "sumac.selector" . | nindent 14 }}
      containers:
        - name: server
          {{- $tag := .Values.image.tag | default (print .Chart.AppVersion (empty $gpus | ternary "" "-cuda")) }}
          image: {{ print .Values.image.repository ":" (toJson $tag | trimAll "\"") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --listen={{ .Values.listenAddress }}:50051
            - --metrics-listen={{ .Values.listenAddress }}:9464
            - --health-listen={{ .Values.listenAddress }}:50052
            - --cuda={{ empty $gpus | ternary "off" "required" }}
            - --drain-delay={{ $drain.delay }}
            - --drain-timeout={{ $drain.timeout }}
            {{- if $tls.enabled }}
            - --tls-cert=/etc/sumac/tls/tls.crt
            - --tls-key=/etc/sumac/tls/tls.key
            {{- end }}
            {{- if $tls.mutual }}
            - --tls-client-ca=/etc/sumac/client-ca/ca.crt
            {{- end }}
            {{- if $callers }}
            - --callers=/etc/sumac/callers/{{ $callersKey }}
            {{- else if .Values.tokens.enabled }}
            - --token-file=/etc/sumac/tokens/{{ .Values.tokens.key }}
            {{- end }}
            {{- if $data }}
            - --data-root=/data
            {{- end }}
            {{- range $name, $url := .Values.mounts }}
            - {{ print "--mount=" $name "=" $url | quote }}
            {{- end }}
            {{- range $flag, $value := .Values.flags }}
            {{- if not (kindIs "invalid" $value) }}
            {{- /* As JSON, since a template prints a million as 1e+06. */}}
            - {{ print "--" $flag "=" (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
            {{- end }}
            {{- end }}
          {{- with concat $env (.Values.env | default list) }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
            - {name: health, containerPort: 50052}
          # The kubelet speaks no TLS, so it asks on the port that serves health alone.
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 2
            timeoutSeconds: 2
            # Five minutes, for a GPU that compiles its kernels at start.
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, because a restart loses the stored tensors.
          livenessProbe:
            grpc: {port: 50052}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- toYaml $resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if or $secrets $data }}
          volumeMounts:
            {{- range $name, $_ := $secrets }}
            - {name: {{ $name }}, mountPath: /etc/sumac/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $data }}
            - {name: data, mountPath: /data, readOnly: true}
            {{- end }}
          {{- end }}
      {{- if or $secrets $data }}
      volumes:
        {{- range $name, $secret := $secrets }}
        - name: {{ $name }}
          secret:
            secretName: {{ first $secret | quote }}
            # Named, so that a secret that lacks one is reported by the kubelet.
            items:
              {{- range rest $secret }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
        {{- end }}
        {{- with $data }}
        - name: data
          {{- toYaml . | nindent 10 }}
        {{- end }}
      {{- end }}
