apiVersion: v1
kind: Service
metadata: {name: service}
spec:
  selector: {app: service}
  ports: [{name: http, port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: service}
spec:
  replicas: 1
  selector: {matchLabels: {app: service}}
  template:
    metadata: {labels: {app: service}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          image: hubbub-service
          args: [hubbub, serve, --host, 0.0.0.0, --port, "8000"]
          ports: [{name: http, containerPort: 8000}]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: postgres}}}
            - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: redis}}}
            - {name: HUBBUB_SECRET_KEY, valueFrom: {secretKeyRef: {name: passwords, key: key}}}
            - {name: HUBBUB_DATABASE_URL, value: "postgresql://hubbub:$(POSTGRES_PASSWORD)@postgres:5432/hubbub"}
            - {name: HUBBUB_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
          # The service migrates the database before it listens, so allow a long startup.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 300}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 6}
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
