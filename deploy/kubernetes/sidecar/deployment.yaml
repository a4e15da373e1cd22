# An application with the Collector beside it. Kubernetes starts a sidecar before
# the application and stops it after, so the first and last spans are received.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: my-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: my-agent}
    spec:
      # 30 s for the application, then 20 s of shutdown_timeout and one export.
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: my-agent
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://127.0.0.1:4318"}
            - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      initContainers:
        - name: otelcol-genai
          image: otelcol-genai
          restartPolicy: Always
          args: [--config=/etc/otelcol-genai/config/sidecar.yaml]
          env:
            - {name: GOMEMLIMIT, value: 256MiB}
            - {name: HEALTH_LISTEN, value: "0.0.0.0:13133"}
            - {name: METRICS_HOST, value: 0.0.0.0}
            - {name: LOGS_EXPORTER, value: nop} # or otlp_grpc, to send the applications' logs to the backend
            - {name: RECORDS_EXPORTER, value: otlp_grpc} # or otlp_http/records with RECORDS_ENDPOINT, or nop
            - name: BACKEND_ENDPOINT
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: BACKEND_ENDPOINT}
            - name: BACKEND_AUTHORIZATION
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: BACKEND_AUTHORIZATION, optional: true}
            - name: PRICES_FILE # without this ConfigMap, nothing is priced
              valueFrom:
                configMapKeyRef: {name: otelcol-genai-prices, key: PRICES_FILE, optional: true}
          ports:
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
            requests: {cpu: 100m, memory: 384Mi}
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol-genai/config, readOnly: true}
            - {name: prices, mountPath: /etc/otelcol-genai/prices, readOnly: true}
            - {name: storage, mountPath: /var/lib/otelcol-genai}
      volumes:
        - name: config
          configMap: {name: otelcol-genai-config}
        - name: prices
          configMap: {name: otelcol-genai-prices, optional: true}
        - name: storage # survives a crash of the container, but not the pod
          emptyDir: {sizeLimit: 2Gi}
