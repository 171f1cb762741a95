{{- $existing := dict }}
{{- with .Values.existingSecret }}
{{- $existing = lookup "v1" "Secret" $.Release.Namespace . | dig "data" dict }}
{{- end }}
{{- range $variable, $server := dict "TUNEYARD_DATABASE_URL" "postgres" "TUNEYARD_BROKER_URL" "redis" }}
{{- $given := or (get $.Values.secrets $variable) (get $.Values.settings $variable) (get $existing $variable) }}
{{- $bundled := (get $.Values $server).bundled }}
{{- if and $bundled $given }}
{{- fail (printf "%s is given, so set %s.bundled to false, or remove the variable to use the bundled server." $variable $server) }}
{{- else if not (or $bundled $given $.Values.existingSecret) }}
{{- fail (printf "%s.bundled is false, so give %s in secrets or in existingSecret." $server $variable) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tuneyard.metadata" (list . "environment") | nindent 2 }}
data:
  {{- range $variable, $value := .Values.secrets }}
  {{ $variable }}: {{ include "tuneyard.text" $value | b64enc | quote }}
  {{- end }}
