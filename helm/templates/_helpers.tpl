{{/* Short enough to leave room for a pool's name within Kubernetes' 63 characters. */}}
{{- define "tuneyard.name" -}}
{{ ternary .Release.Name (printf "%s-tuneyard" .Release.Name) (contains "tuneyard" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* These two take a list of the root and a component's name. */}}
{{- define "tuneyard.selector" -}}
app.kubernetes.io/name: tuneyard
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "tuneyard.metadata" -}}
name: {{ include "tuneyard.name" (first .) }}-{{ last . }}
labels:
  {{- include "tuneyard.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* A variable's value as text. Through JSON, because a template would write a million as 1e+06. */}}
{{- define "tuneyard.text" -}}
{{ ternary . (toJson .) (kindIs "string" .) }}
{{- end }}

{{/* Takes the user's id. With `tuneyard.confined`, it meets the restricted Pod Security Standard. */}}
{{- define "tuneyard.unprivileged" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "tuneyard.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "tuneyard.pullSecrets" -}}
imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
{{- end }}

{{/*
What every Tuneyard container has. Takes `root` and `image`. Optional are more `settings`, variables that come from the
pod's `fields`, and a `secret` that stands in for all of the chart's Secrets.
*/}}
{{- define "tuneyard.container" -}}
{{- $values := .root.Values -}}
{{- $name := include "tuneyard.name" .root -}}
image: "{{ .image }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
{{ include "tuneyard.confined" . }}
envFrom:
  - secretRef: {name: {{ .secret | default (printf "%s-environment" $name) }}}
  {{- with $values.existingSecret }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
env:
  {{- range $variable, $server := dict "TUNEYARD_DATABASE_URL" "postgres" "TUNEYARD_BROKER_URL" "redis" }}
  {{- if (get $values $server).bundled }}
  - name: {{ $variable }}
    valueFrom:
      {{- if $.secret }}
      secretKeyRef: {name: {{ $.secret }}, key: {{ $variable }}}
      {{- else }}
      secretKeyRef: {name: {{ $name }}-{{ $server }}, key: url}
      {{- end }}
  {{- end }}
  {{- end }}
  {{- $settings := dict "TUNEYARD_REQUIRE_CLUSTER" true }}
  {{- with include "tuneyard.autoscaledPools" .root | fromJson }}
  {{- $_ := set $settings "TUNEYARD_WORKER_POOLS" . }}
  {{- end }}
  {{- $settings = mergeOverwrite $settings $values.settings (.settings | default dict) }}
  {{- range $variable, $field := .fields }}
  {{- if not (hasKey $settings $variable) }}
  - name: {{ $variable }}
    valueFrom:
      fieldRef: {fieldPath: {{ $field }}}
  {{- end }}
  {{- end }}
  {{- range $variable, $value := $settings }}
  - name: {{ $variable }}
    value: {{ include "tuneyard.text" $value | quote }}
  {{- end }}
volumeMounts:
  - {name: home, mountPath: /var/lib/tuneyard}
  - {name: tmp, mountPath: /tmp}
  - {name: shm, mountPath: /dev/shm}
  {{- with $values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* The value of TUNEYARD_WORKER_POOLS. Its slots are those that `find_slots` in workers/devices.py gives a worker. */}}
{{- define "tuneyard.autoscaledPools" -}}
{{- $pools := dict -}}
{{- range $name, $given := .Values.workers -}}
{{- $pool := deepCopy $.Values.workerDefaults -}}
{{- range $key, $value := $given }}{{ $_ := set $pool $key $value }}{{ end -}}
{{- if $pool.maxReplicas -}}
{{- $settings := mergeOverwrite dict $.Values.secrets $.Values.settings $pool.settings -}}
{{- $cpu := dig "TUNEYARD_CPU_SLOTS" (ternary 1 0 (empty $pool.gpus)) $settings | int -}}
{{- $slots := dict "cuda" $pool.gpus "host" $pool.gpus "cpu" $cpu "light" (dig "TUNEYARD_LIGHT_SLOTS" 2 $settings | int) -}}
{{- $_ := set $pools $name (dict "max_workers" $pool.maxReplicas "slots" $slots) -}}
{{- end -}}
{{- end -}}
{{ toJson $pools }}
{{- end }}

{{/* A pool's `resources` as JSON, with the cores and memory that they leave out in proportion to its GPUs. */}}
{{- define "tuneyard.workerResources" -}}
{{- $gpus := int .gpus -}}
{{- $given := .resources | default dict -}}
{{- $limits := dict "cpu" (mul 8 $gpus | default 4 | toString) "memory" (printf "%dGi" (mul 16 (max 1 $gpus))) -}}
{{- /* Beside a given limit a request stays small, since Kubernetes refuses one that is above its limit. */ -}}
{{- $cores := mul 2 (ternary 1 (max 1 $gpus) (hasKey ($given.limits | default dict) "cpu")) -}}
{{- $memory := mul 8 (ternary 1 (max 1 $gpus) (hasKey ($given.limits | default dict) "memory")) -}}
{{- $resources := dict "limits" $limits "requests" (dict "cpu" (toString $cores) "memory" (printf "%dGi" $memory)) -}}
{{- range $side, $amounts := $given -}}
{{- if and (hasKey $resources $side) (kindIs "map" $amounts) -}}
{{- range $name, $amount := $amounts -}}
{{- $_ := set (get $resources $side) $name $amount -}}
{{- if kindIs "invalid" $amount }}{{ $_ := unset (get $resources $side) $name }}{{ end -}}
{{- end -}}
{{- else -}}
{{- $_ := set $resources $side $amounts -}}
{{- end -}}
{{- end -}}
{{ toJson $resources }}
{{- end }}

{{/* The container that brings the schema up to date. Takes what `tuneyard.container` does. */}}
{{- define "tuneyard.migrate" -}}
- name: migrate
  args: [migrate, --database-wait, "300"]
  resources: {{ toJson .root.Values.api.resources }}
  {{- include "tuneyard.container" . | nindent 2 }}
{{- end }}

{{/* A Tuneyard pod's spec, without its containers. Takes `root`, and the API's or a pool's values as `pod`. */}}
{{- define "tuneyard.pod" -}}
{{ include "tuneyard.unprivileged" 10001 }}
{{ include "tuneyard.pullSecrets" .root }}
{{- with .root.Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- range $key, $value := pick .pod "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
volumes:
  - {name: home, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ .pod.sharedMemory | default "64Mi" }}}}
  {{- with .root.Values.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* A Deployment, up to its list of containers. Takes `root`, `component`, `image`, `pod` and `strategy`. */}}
{{- define "tuneyard.deployment" -}}
{{- $component := list .root .component -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tuneyard.metadata" $component | nindent 2 }}
spec:
  {{- /* An autoscaler owns the count, and an upgrade would reset one that is given here. */}}
  {{- if not .pod.maxReplicas }}
  replicas: {{ .pod.replicas }}
  {{- end }}
  strategy: {{ toJson .strategy }}
  selector:
    matchLabels:
      {{- include "tuneyard.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tuneyard.selector" $component | nindent 8 }}
      {{- /* A pod reads its secrets only as it starts. */}}
      {{- $values := .root.Values }}
      {{- $checksum := list $values.secrets $values.postgres.password $values.redis.password | toJson | sha256sum }}
      annotations: {{ merge (dict "checksum/secrets" $checksum) .pod.podAnnotations | toJson }}
    spec:
      {{- include "tuneyard.pod" . | nindent 6 }}
      initContainers:
        {{- include "tuneyard.migrate" (pick . "root" "image") | nindent 8 }}
{{- end }}

{{/* A bundled server's password: the given one, the one in use, or a new one. These three take `root` and `server`. */}}
{{- define "tuneyard.password" -}}
{{- $values := get .root.Values .server -}}
{{- /* It is remembered in the values, so that every template gets the same random one. */ -}}
{{- if not $values.chosenPassword -}}
{{- $name := printf "%s-%s" (include "tuneyard.name" .root) .server -}}
{{- $earlier := lookup "v1" "Secret" .root.Release.Namespace $name | dig "data" "password" "" | b64dec -}}
{{- $_ := set $values "chosenPassword" ($values.password | default $earlier | default (randAlphaNum 32)) -}}
{{- end -}}
{{ $values.chosenPassword }}
{{- end }}

{{- define "tuneyard.url" -}}
{{- $forms := dict "postgres" "postgresql://tuneyard:%s@%s-postgres:5432/tuneyard" "redis" "redis://:%s@%s-redis:6379/0" -}}
{{ printf (get $forms .server) (include "tuneyard.password" .) (include "tuneyard.name" .root) }}
{{- end }}

{{/* The server's Secret and Service. It also takes `port`. */}}
{{- define "tuneyard.server" -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tuneyard.metadata" (list .root .server) | nindent 2 }}
  {{- if eq .server "postgres" }}
  # The database's volume outlives the release, and is of no use without its password.
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  password: {{ include "tuneyard.password" . | b64enc | quote }}
  url: {{ include "tuneyard.url" . | b64enc | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tuneyard.metadata" (list .root .server) | nindent 2 }}
spec:
  selector:
    {{- include "tuneyard.selector" (list .root .server) | nindent 4 }}
  ports:
    - {name: {{ .server }}, port: {{ .port }}}
{{- end }}
