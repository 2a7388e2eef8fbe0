# Three nodes. docs/deployment.md says how to make the secret and form the cluster.
apiVersion: v1
kind: Service
metadata:
  name: idraft
  labels: {app.kubernetes.io/name: idraft}
spec:
  clusterIP: None
  # A pod becomes ready only after it has reached its peers, so their DNS names must
  # resolve before they are ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: idraft}
  ports:
    - {name: grpc, port: 7400}
    - {name: peer, port: 7401}
    - {name: http, port: 7402}
---
# One address for clients, which leads only to pods that are ready.
apiVersion: v1
kind: Service
metadata:
  name: idraft-ready
  labels: {app.kubernetes.io/name: idraft}
spec:
  selector: {app.kubernetes.io/name: idraft}
  ports:
    - {name: grpc, port: 7400}
    - {name: http, port: 7402}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: idraft
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: idraft}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: idraft
spec:
  serviceName: idraft
  replicas: 3
  # With OrderedReady, the second pod would wait for the first to be ready, and the
  # first cannot be ready without a quorum.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: idraft}
  template:
    metadata:
      labels: {app.kubernetes.io/name: idraft}
    spec:
      automountServiceAccountToken: false
      # Service links would set variables such as IDRAFT_PORT, which idraft reads as flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: idraft}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: idraft}
      containers:
        - name: idraft
          image: idraft:local
          args:
            - serve
            - --name=$(POD)
            # A subdirectory, because the volume's root may hold lost+found.
            - --data=/data/node
            - --listen=:7400
            - --peer-listen=:7401
            - --http-listen=:7402
            - --advertise=$(POD).idraft.$(NAMESPACE).svc:7400
            - --advertise-peer=$(POD).idraft.$(NAMESPACE).svc:7401
            - --tls-ca=/etc/idraft/ca.pem
            - --tls-cert=/etc/idraft/$(POD).pem
            - --tls-key=/etc/idraft/$(POD)-key.pem
            - --admin-token-file=/etc/idraft/admin-token
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: peer, containerPort: 7401}
            - {name: http, containerPort: 7402}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          # Liveness does not use /readyz, which fails without a quorum. A restart cannot fix that.
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            periodSeconds: 2
          # No CPU limit: a throttled leader misses heartbeats.
          # The memory holds a node under overload and about 100,000 sequences. The request
          # equals the limit, so that a host that is short of memory evicts other pods first.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/idraft, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: secrets
          secret: {secretName: idraft, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
