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
{{- /* The old pod goes first, because there may be no spare GPU for the new one. */}}
{{- $strategy := dict "rollingUpdate" (dict "maxSurge" 0 "maxUnavailable" 1) }}
{{- $worker := dict "root" $ "component" (printf "worker-%s" $name) "image" $.Values.image.worker "pod" $pool "strategy" $strategy "settings" $settings }}
---
{{ include "tuneyard.deployment" $worker }}
      terminationGracePeriodSeconds: {{ add $pool.shutdownSeconds 15 }}
      containers:
        # It has no probe: a worker that can't go on exits, and one that hangs loses its jobs to the others.
        - name: worker
          args: [worker]
          resources: {{ toJson $pool.resources }}
          {{- include "tuneyard.container" $worker | nindent 10 }}
{{- end }}
