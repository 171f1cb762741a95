{{- range $name, $given := .Values.workers }}
{{- $pool := deepCopy $.Values.workerDefaults }}
{{- range $key, $value := $given }}
{{- $_ := set $pool $key (deepCopy $value) }}
{{- end }}
{{- $gpus := int $pool.gpus }}
{{- if not (hasKey $given "resources") }}
{{- $_ := set $pool "resources" (include "tuneyard.workerResources" $pool | fromJson) }}
{{- end }}
{{- $_ := set $pool "sharedMemory" ($pool.sharedMemory | default (printf "%dGi" (mul 4 $gpus | default 2))) }}
{{- if $gpus }}
{{- if not (or (hasKey $pool.settings "TUNEYARD_REQUIRE_GPU") (hasKey $.Values.settings "TUNEYARD_REQUIRE_GPU")) }}
{{- $_ := set $pool.settings "TUNEYARD_REQUIRE_GPU" true }}
{{- end }}
{{- $_ := mergeOverwrite $pool.resources (dict "limits" (dict "nvidia.com/gpu" $pool.gpus)) }}
{{- $_ = set $pool "tolerations" (append $pool.tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule")) }}
{{- end }}
{{- $settings := set $pool.settings "TUNEYARD_SHUTDOWN_SECONDS" $pool.shutdownSeconds }}
{{- $fields := dict "TUNEYARD_WORKER_ADDRESS" "status.podIP" }}
{{- if $pool.maxReplicas }}
{{- if gt (int $pool.replicas) (int $pool.maxReplicas) }}
{{- fail (printf "workers.%s.replicas is the least that an autoscaled pool has, so it can't exceed maxReplicas." $name) }}
{{- end }}
{{- /* The API tells by a worker's name which pool it belongs to. */}}
{{- $_ := set $fields "POD_NAME" "metadata.name" }}
{{- $_ = set $settings "TUNEYARD_WORKER_NAME" (printf "%s/$(POD_NAME)" $name) }}
{{- end }}
{{- /* The old pod goes first, because there may be no spare GPU for the new one. */}}
{{- $strategy := dict "rollingUpdate" (dict "maxSurge" 0 "maxUnavailable" 1) }}
{{- $worker := dict "root" $ "component" (printf "worker-%s" $name) "image" $.Values.image.worker "pod" $pool "strategy" $strategy "settings" $settings "fields" $fields }}
---
{{ include "tuneyard.deployment" $worker }}
      terminationGracePeriodSeconds: {{ add $pool.shutdownSeconds 15 }}
      containers:
        # It has no probe: a worker that can't go on exits, and one that hangs loses its jobs to the others.
        - name: worker
          args: [worker]
          resources: {{ toJson $pool.resources }}
          {{- include "tuneyard.container" $worker | nindent 10 }}
{{- if $pool.maxReplicas }}
{{- $release := include "tuneyard.name" $ }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "tuneyard.metadata" (list $ $worker.component) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $release }}-{{ $worker.component }}}
  minReplicaCount: {{ $pool.replicas }}
  maxReplicaCount: {{ $pool.maxReplicas }}
  pollingInterval: 10
  # This delays the removal of the last pod, and the window below that of the others.
  cooldownPeriod: {{ $pool.idleSeconds }}
  advanced:
    horizontalPodAutoscalerConfig:
      # KEDA's own choice adds a prefix, and could be too long.
      name: {{ $release }}-{{ $worker.component }}
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ $pool.idleSeconds }}}
  triggers:
    - type: metrics-api
      metadata:
        url: http://{{ $release }}-api.{{ $.Release.Namespace }}.svc:{{ $.Values.service.port }}/metrics
        format: prometheus
        valueLocation: 'tuneyard_wanted_workers{pool="{{ $name }}"}'
        targetValue: "1"
        authMode: bearer
      authenticationRef: {name: {{ $release }}-autoscaling}
{{- end }}
{{- end }}
