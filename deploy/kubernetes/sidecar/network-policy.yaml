# Metrics and health have no authentication, so only the monitoring namespace
# and the node's probes reach them. Add the application's own ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: my-agent
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: my-agent}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8888}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
