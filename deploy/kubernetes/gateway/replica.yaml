apiVersion: v1
kind: Service
metadata:
  name: otelcol-genai-replicas
spec:
  clusterIP: None # resolves to the address of every ready replica
  selector: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: replica}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: otelcol-genai-replica
spec:
  replicas: 3
  serviceName: otelcol-genai-replicas
  podManagementPolicy: Parallel
  minReadySeconds: 40 # the balancers find one replica before the next is replaced
  selector:
    matchLabels: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: replica}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: replica}
    spec:
      automountServiceAccountToken: false
      # 40 s of preStop, then 20 s of shutdown_timeout and one export.
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: otelcol-genai
          image: otelcol-genai
          args: [--config=/etc/otelcol-genai/config/replica.yaml]
          env:
            - {name: GOMEMLIMIT, value: 1600MiB}
            - {name: HEALTH_LISTEN, value: "0.0.0.0:13133"}
            - {name: METRICS_HOST, value: 0.0.0.0}
            - {name: VALIDATOR_ACTION, value: annotate}
            - {name: LOGS_EXPORTER, value: nop} # or otlp_grpc, to send the applications' logs to the backend
            - {name: RECORDS_EXPORTER, value: otlp_grpc} # or otlp_http/records with RECORDS_ENDPOINT, or nop
            - {name: TLS_CERT_FILE, value: /etc/otelcol-genai/tls/tls.crt}
            - {name: TLS_KEY_FILE, value: /etc/otelcol-genai/tls/tls.key}
            - name: REPLICA_TOKEN
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: REPLICA_TOKEN}
            - name: REDIS_ENDPOINT
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: REDIS_ENDPOINT}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: REDIS_PASSWORD}
            - name: BACKEND_ENDPOINT
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: BACKEND_ENDPOINT}
            - name: BACKEND_AUTHORIZATION
              valueFrom:
                secretKeyRef: {name: otelcol-genai, key: BACKEND_AUTHORIZATION, optional: true}
            - name: PRICES_FILE # without this ConfigMap, nothing is priced
              valueFrom:
                configMapKeyRef: {name: otelcol-genai-prices, key: PRICES_FILE, optional: true}
          lifecycle:
            preStop:
              sleep: {seconds: 40} # cluster DNS caches for 30 s, and balancers ask every 5 s
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: metrics, containerPort: 8888}
            - {name: health, containerPort: 13133}
          startupProbe: # allows three minutes to recover held spans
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
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol-genai/config, readOnly: true}
            - {name: prices, mountPath: /etc/otelcol-genai/prices, readOnly: true}
            - {name: tls, mountPath: /etc/otelcol-genai/tls, readOnly: true}
            - {name: storage, mountPath: /var/lib/otelcol-genai}
      volumes:
        - name: config
          configMap: {name: otelcol-genai-config}
        - name: prices
          configMap: {name: otelcol-genai-prices, optional: true}
        - name: tls
          secret: {secretName: otelcol-genai-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: storage
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: otelcol-genai-replica
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: otelcol-genai, app.kubernetes.io/component: replica}
