apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17-bookworm
          env:
            - {name: POSTGRES_USER, value: hubbub}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: postgres}}}
            # The volume's root may contain lost+found, and Postgres requires an empty directory.
            - {name: PGDATA, value: /var/lib/postgresql/data/hubbub}
          readinessProbe: {exec: {command: [pg_isready, --host, 127.0.0.1, --username, hubbub]}, timeoutSeconds: 5}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: shm, mountPath: /dev/shm}
      volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
