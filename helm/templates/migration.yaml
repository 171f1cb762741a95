# A migration that fails stops the upgrade before any pod is replaced. At the first install there may be no database
# for a hook to reach, so there the pods' init containers make the tables. So they do when an upgrade adds the database.
{{- $name := include "tuneyard.name" . }}
{{- $database := printf "%s-postgres" $name }}
{{- if or (not .Release.IsUpgrade) (not .Values.postgres.bundled) (lookup "apps/v1" "StatefulSet" .Release.Namespace $database) }}
# The hook runs before the release's Secrets are updated, so it has one of its own.
apiVersion: v1
kind: Secret
metadata:
  {{- include "tuneyard.metadata" (list . "migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- $variables := deepCopy .Values.secrets }}
  {{- range $variable, $server := dict "TUNEYARD_DATABASE_URL" "postgres" "TUNEYARD_BROKER_URL" "redis" }}
  {{- if (get $.Values $server).bundled }}
  {{- $_ := set $variables $variable (include "tuneyard.url" (dict "root" $ "server" $server)) }}
  {{- end }}
  {{- end }}
  {{- range $variable, $value := $variables }}
  {{ $variable }}: {{ include "tuneyard.text" $value | b64enc | quote }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tuneyard.metadata" (list . "migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    metadata:
      labels:
        {{- include "tuneyard.selector" (list . "migration") | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "tuneyard.pod" (dict "root" . "pod" .Values.api) | nindent 6 }}
      containers:
        {{- include "tuneyard.migrate" (dict "root" . "image" .Values.image.api "secret" (printf "%s-migration" $name)) | nindent 8 }}
{{- end }}
