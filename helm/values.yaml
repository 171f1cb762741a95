# Build both images from the Dockerfile, and push them where the cluster can pull them.
image:
  api: tuneyard-api
  worker: tuneyard-worker
  tag: ""  # The chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names

# Environment variables of every Tuneyard pod, such as TUNEYARD_MAX_RUNNING_JOBS. docs/settings.md lists them.
settings: {}
# The same, but kept in a Secret: TUNEYARD_DATABASE_URL, TUNEYARD_WEBHOOK_SECRET, AWS_SECRET_ACCESS_KEY.
secrets: {}
# A Secret of your own, whose keys are such variables.
existingSecret: ""
# An account of your own, such as one that a cloud ties to a bucket.
serviceAccountName: ""
# Mounted in the API and the workers: data roots, pretrained weights, a folder for blobs.
volumes: []
volumeMounts: []

api:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

service:
  type: ClusterIP
  port: 8000

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # Lift the controller's limit on a request's size here, turn its buffering off, and allow replies after 60 s.
  annotations: {}

# A Deployment for each pool. A key that a pool gives replaces that of workerDefaults.
workers:
  cpu:
    replicas: 1
  # gpu:
  #   gpus: 2
  #   replicas: 0
  #   maxReplicas: 4
  #   nodeSelector: {accelerator: a100}

workerDefaults:
  replicas: 1
  # Above 0, KEDA scales the pool between `replicas` and this, by what the jobs need. It must be installed already.
  maxReplicas: 0
  # How long an autoscaled pool keeps a pod that it no longer needs.
  idleSeconds: 300
  gpus: 0
  # The time that a stopping worker has to save its jobs and hand them back.
  shutdownSeconds: 60
  # What these two leave out follows from a pool's GPUs. A pool's own `resources` are taken just as they are.
  #                 requests       limits          sharedMemory
  #   without GPUs  2 cores, 8Gi   4 cores, 16Gi   2Gi
  #   for each GPU  2 cores, 8Gi   8 cores, 16Gi   4Gi
  # Without a CPU limit, a worker sizes its threads for the whole node.
  resources: {}
  sharedMemory: ""
  settings: {}
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

# Lets only this release's workers connect to its workers.
networkPolicy:
  enabled: true

# One server, with no replica and no backup. With bundled: false, give TUNEYARD_DATABASE_URL as a secret.
postgres:
  bundled: true
  image: postgres:17-bookworm
  # Made at random and kept. Set it if the chart is rendered without a cluster, as `helm template` does.
  password: ""
  storage: 100Gi
  storageClassName: ""
  resources:
    requests: {cpu: 500m, memory: 1Gi}

# With bundled: false, give TUNEYARD_BROKER_URL as a secret.
redis:
  bundled: true
  image: redis:7.2-bookworm
  password: ""
  resources:
    requests: {cpu: 50m, memory: 64Mi}
