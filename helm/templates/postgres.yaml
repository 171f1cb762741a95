{{- if .Values.postgres.bundled }}
{{- $name := printf "%s-postgres" (include "tuneyard.name" .) }}
{{- include "tuneyard.server" (dict "root" . "server" "postgres" "port" 5432) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tuneyard.metadata" (list . "postgres") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "tuneyard.selector" (list . "postgres") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tuneyard.selector" (list . "postgres") | nindent 8 }}
    spec:
      {{- include "tuneyard.unprivileged" 999 | nindent 6 }}
      {{- include "tuneyard.pullSecrets" . | nindent 6 }}
      containers:
        - name: postgres
          image: {{ quote .Values.postgres.image }}
          # Stored files pass through the write-ahead log, and each Tuneyard process opens up to ten connections.
          args: [postgres, --max_wal_size=4GB, --max_connections=300]
          env:
            - {name: POSTGRES_USER, value: tuneyard}
            - {name: POSTGRES_DB, value: tuneyard}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $name }}, key: password}
            # Below the mount, whose own folder belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/tuneyard}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=tuneyard]}
            timeoutSeconds: 5
          resources: {{ toJson .Values.postgres.resources }}
          {{- include "tuneyard.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.postgres.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.postgres.storage }}}
{{- end }}
