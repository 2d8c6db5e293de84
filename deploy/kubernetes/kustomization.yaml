# docs/howto/replicas.md says what to fill in before `kubectl apply -k deploy/kubernetes`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - access.yaml
  - service.yaml
  - runners.yaml
images:
  - {name: dgl-bot-service, newName: registry.example.org/dgl-bot-service, newTag: 0.1.0}
configMapGenerator:
  - name: dgl-bot-settings
    namespace: dgl-bot
    files: [dgl-bot-server.yml]
