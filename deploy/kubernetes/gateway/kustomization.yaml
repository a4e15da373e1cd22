apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../collector
  - balancer.yaml
  - replica.yaml
  - network-policy.yaml
images:
  - name: otelcol-genai
    newName: registry.example.com/otelcol-genai
    newTag: dev
