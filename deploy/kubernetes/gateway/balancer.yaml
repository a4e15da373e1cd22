apiVersion: v1
kind: Service
metadata:
  name: otelcol-genai
spec:
  selector: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: balancer}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: otelcol-genai-balancer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: balancer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: balancer}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: otelcol-genai
          image: otelcol-genai
          args: [--config=/etc/otelcol-genai/config/balancer.yaml]
          env:
            - {name: GOMEMLIMIT, value: 400MiB}
            - {name: HEALTH_LISTEN, value: "0.0.0.0:13133"}
            - {name: METRICS_HOST, value: 0.0.0.0}
            - {name: TLS_CERT_FILE, value: /etc/otelcol-genai/tls/tls.crt}
            - {name: TLS_KEY_FILE, value: /etc/otelcol-genai/tls/tls.key}
            - {name: REPLICA_HOSTNAME, value: otelcol-genai-replicas}
            - {name: REPLICA_CA_FILE, value: /etc/otelcol-genai/tls/ca.crt}
            - name: INGEST_TOKEN
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: INGEST_TOKEN}
            - name: REPLICA_TOKEN
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: REPLICA_TOKEN}
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has dropped the pod
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            - {name: metrics, containerPort: 8888}
            - {name: health, containerPort: 13133}
          startupProbe:
            httpGet: {port: health}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {port: health}
            periodSeconds: 5
          livenessProbe:
            httpGet: {port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol-genai/config, readOnly: true}
            - {name: tls, mountPath: /etc/otelcol-genai/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: otelcol-genai-config}
        - name: tls
          secret: {secretName: otelcol-genai-tls, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: otelcol-genai-balancer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: balancer}
