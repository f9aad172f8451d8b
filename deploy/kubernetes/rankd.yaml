# Three nodes behind the service `rankd`. They need the secret `rankd`; see docs/deployment.md.
apiVersion: v1
kind: Service
metadata:
  name: rankd
  labels: {app.kubernetes.io/name: rankd}
spec:
  selector: {app.kubernetes.io/name: rankd}
  ports:
    - {name: client, port: 6379, targetPort: client}
---
apiVersion: v1
kind: Service
metadata:
  name: rankd-peers
  labels: {app.kubernetes.io/name: rankd}
spec:
  clusterIP: None
  # No node becomes ready until it has found the others.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: rankd}
  ports:
    - {name: peer, port: 7379, targetPort: peer}
    - {name: metrics, port: 9379, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rankd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: rankd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rankd
  labels: {app.kubernetes.io/name: rankd}
spec:
  serviceName: rankd-peers
  replicas: 3
  # In order, the first would wait for ever for a majority.
  podManagementPolicy: Parallel
  # With Parallel, a RollingUpdate can delete one pod while another is down, and it ignores the
  # disruption budget. After a change, run rollout.sh.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app.kubernetes.io/name: rankd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rankd}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9379"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: rankd}
      containers:
        - name: rankd
          image: rankd:0.2.0  # built from deploy/docker/Dockerfile, and pushed to your registry
          args:
            - serve
            - --name=$(POD_NAME)
            - --cluster=rankd-0=rankd-0.rankd-peers:7379,rankd-1=rankd-1.rankd-peers:7379,rankd-2=rankd-2.rankd-peers:7379
            - --peer-listen=0.0.0.0:7379
            - --advertise=$(POD_NAME).rankd-peers.$(POD_NAMESPACE).svc:6379
            - --cluster-secret-file=/etc/rankd/secrets/cluster-secret
            - --password-file=/etc/rankd/secrets/password
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: client, containerPort: 6379}
            - {name: peer, containerPort: 7379}
            - {name: metrics, containerPort: 9379}
          # maxmemory follows from the limit.
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          # It is answered from the start, during a replay and during the longest command.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          # All nodes run a long script at once. One of 10 s must not leave the service empty.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 8
          # The service needs a moment to stop sending new clients here.
          lifecycle:
            preStop:
              exec: {command: [sleep, "3"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rankd}
            - {name: secrets, mountPath: /etc/rankd/secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: rankd, defaultMode: 288}  # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
