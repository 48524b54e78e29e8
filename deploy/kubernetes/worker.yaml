apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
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
      terminationGracePeriodSeconds: 75
      containers:
        - name: worker
          image: hubbub-worker
          args: [hubbub, worker, --drain, "60", --heartbeat, /tmp/heartbeat]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: providers}}]
          env:
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: postgres}}}
            - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: passwords, key: redis}}}
            - {name: HUBBUB_SECRET_KEY, valueFrom: {secretKeyRef: {name: passwords, key: key}}}
            - {name: HUBBUB_DATABASE_URL, value: "postgresql://hubbub:$(POSTGRES_PASSWORD)@postgres:5432/hubbub"}
            - {name: HUBBUB_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
          startupProbe: {exec: {command: [test, -e, /tmp/heartbeat]}, periodSeconds: 2, failureThreshold: 300}
          livenessProbe: {exec: {command: [sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]}, timeoutSeconds: 5}
          # Add 5.5 GB of memory to use the built-in model.
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 512Mi}}]
