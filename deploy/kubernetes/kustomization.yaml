# Create the namespace and its secrets first: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hubbub
resources: [postgres.yaml, redis.yaml, service.yaml, worker.yaml]

# Set newName and newTag to the images that you pushed.
images:
  - {name: hubbub-service, newName: registry.example.com/hubbub-service, newTag: 0.3.0}
  - {name: hubbub-worker, newName: registry.example.com/hubbub-worker, newTag: 0.3.0}

configMapGenerator:
  - name: settings
    literals:
      - HUBBUB_MODEL=openai/gpt-5.4-mini
      - HUBBUB_ALLOW_HOSTS=
      - HUBBUB_PUBLIC_URL=
      - HUBBUB_DASHBOARD_URL=
      - HUBBUB_RETENTION_DAYS=
