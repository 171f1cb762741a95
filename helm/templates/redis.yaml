{{- if .Values.redis.bundled }}
{{- include "tuneyard.server" (dict "root" . "server" "redis" "port" 6379) }}
---
# It saves nothing: the database knows every job, and the API sends lost messages again.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tuneyard.metadata" (list . "redis") | nindent 2 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "tuneyard.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tuneyard.selector" (list . "redis") | nindent 8 }}
      annotations:
        checksum/secrets: {{ sha256sum .Values.redis.password }}
    spec:
      {{- include "tuneyard.unprivileged" 999 | nindent 6 }}
      {{- include "tuneyard.pullSecrets" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          args: [redis-server, --save, "", --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "tuneyard.name" . }}-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources: {{ toJson .Values.redis.resources }}
          {{- include "tuneyard.confined" . | nindent 10 }}
{{- end }}
