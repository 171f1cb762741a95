{{- if and .Values.networkPolicy.enabled .Values.workers }}
{{- $components := list }}
{{- range $name, $_ := .Values.workers }}
{{- $components = append $components (printf "worker-%s" $name) }}
{{- end }}
{{- $labels := dict "app.kubernetes.io/name" "tuneyard" "app.kubernetes.io/instance" .Release.Name }}
{{- $pools := dict "key" "app.kubernetes.io/component" "operator" "In" "values" $components }}
{{- $workers := dict "matchLabels" $labels "matchExpressions" (list $pools) | toJson }}
# Workers that train one job together listen on ports that the system picks. Nothing else needs to reach a worker.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tuneyard.metadata" (list . "workers") | nindent 2 }}
spec:
  podSelector: {{ $workers }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {{ $workers }}
{{- end }}
