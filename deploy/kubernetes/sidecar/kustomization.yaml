apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../collector
  - deployment.yaml
  - network-policy.yaml
images:
  - name: otelcol-genai
    newName: registry.example.com/otelcol-genai
    newTag: dev
  - name: my-agent
    newName: registry.example.com/my-agent
    newTag: dev
