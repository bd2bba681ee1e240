image:
  repository: sumac
  # The chart's appVersion by default, with "-cuda" after it when there are GPUs.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of secrets.
  pullSecrets: []

# Replaces the name that the objects take from the release.
fullnameOverride: ""

# Ignored while the autoscaler is on.
replicas: 1

# How long a new replica is ready before an upgrade stops the next. Callers must find its address
# in that time, so make it longer than your cluster's DNS keeps an answer.
minReadySeconds: 35

# The server starts a worker for each core of the CPU limit, and takes half of the memory limit
# as its budget.
resources:
  requests:
    cpu: "1"
    memory: 2Gi
  limits:
    cpu: "2"
    memory: 2Gi

gpu:
  # For each replica. With any, the server runs with --cuda required.
  count: 0
  resource: nvidia.com/gpu

# More flags of sumac-server, without their dashes.
flags:
  # Callers then look the name up again, and so find new replicas. Calls in flight finish.
  max-connection-age: 300

# Further variables of the container, as in a pod's spec.
env: []

tls:
  enabled: true
  # A secret with tls.crt and tls.key. Without one, the chart makes a CA and certificates.
  existingSecret: ""
  # Whether callers need a certificate too.
  mutual: false
  # A secret whose ca.crt signs those. By default, the secret of the server's certificate.
  clientCaSecret: ""
  # For a generated certificate: DNS names and addresses beside the services' own.
  extraNames: []
  extraAddresses: []
  # How long generated certificates last. An upgrade in their second half renews them.
  days: 730

tokens:
  enabled: true
  # A secret with one token a line. Without one, the chart makes a token.
  existingSecret: ""
  key: tokens

# A secret with the JSON file of named callers. It takes the place of the tokens above.
callers:
  existingSecret: ""
  key: callers.json

# The files that callers may reduce, mounted read-only as the data root. Set one of the two.
data:
  existingClaim: ""
  # Any other source of a volume, such as {csi: {driver: ...}}.
  volume: {}

# Further places to read from, by name: {archive: s3://bucket/prefix, web: https://host/prefix}.
mounts: {}

# For the mounts that are in S3.
s3:
  # For a store that is not Amazon's.
  endpoint: ""
  region: ""
  # A secret with an AWS credentials file, which is read again when it changes. Without one, and
  # without keys in env, requests are anonymous.
  existingSecret: ""
  key: credentials

drain:
  # Seconds for which a stopping replica still takes calls, while the services forget it.
  delay: 5
  # Seconds after that for calls to finish.
  timeout: 20
  # Must be more than the two together. By default it is 5 seconds more.
  gracePeriod: null

service:
  type: ClusterIP
  annotations: {}

# "[::]" in a cluster whose pods have IPv6 addresses.
listenAddress: 0.0.0.0
clusterDomain: cluster.local

# A replica that the autoscaler removes takes its stored tensors with it.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Of the CPU request.
  cpuPercent: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# For the Prometheus Operator, whose CRDs must be installed.
monitoring:
  # Makes a ServiceMonitor, and the two things below.
  enabled: false
  alerts: true
  # A ConfigMap for Grafana's dashboard sidecar. One in a cluster shows all releases.
  dashboard: true
  interval: 15s
  # Those by which your Prometheus selects ServiceMonitors and rules.
  labels: {}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
runtimeClassName: ""

# With the container's settings, this meets the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
