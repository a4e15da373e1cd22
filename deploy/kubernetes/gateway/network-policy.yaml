# OTLP has TLS and a token. Metrics and health have neither, so only the
# monitoring namespace and the node's probes reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: otelcol-genai
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: otelcol-genai}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 4317}, {port: 4318}]
    - ports: [{port: 8888}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
