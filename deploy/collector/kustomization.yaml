# Gives ../kubernetes these files themselves. The name gets a hash of their
# content, so that an edit restarts the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: otelcol-genai-config
    files: [balancer.yaml, hold-none.yaml, replica.yaml, sidecar.yaml]
