{{- if include "tuneyard.autoscaledPools" . | fromJson }}
# How KEDA gets an API key for /metrics. The operator makes the Secret, as NOTES.txt says.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "tuneyard.metadata" (list . "autoscaling") | nindent 2 }}
spec:
  secretTargetRef:
    - {parameter: token, name: {{ include "tuneyard.name" . }}-autoscaling, key: key}
{{- end }}
