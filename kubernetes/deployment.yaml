# Three replicas on one PostgreSQL. docs/fleet.md explains these files.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: verdictd
  labels: {app.kubernetes.io/name: verdictd}
spec:
  replicas: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: verdictd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: verdictd}
    spec:
      automountServiceAccountToken: false
      # A Service named verdictd would otherwise add VERDICTD_* variables of its own.
      enableServiceLinks: false
      # The preStop pause, and at most 6 seconds to finish requests and write to the database.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: verdictd}
      containers:
        - name: verdictd
          image: verdictd  # kustomization.yaml names yours
          args:
            - serve
            - --policy=/etc/verdictd/policy.yaml
            - --state=/var/lib/verdictd
            - --listen=0.0.0.0:8470
            - --pages-listen=0.0.0.0:8471
            # Change: the address of the verdictd-pages Service, as browsers reach it.
            - --pages-url=http://filter.school.example:8471/
            # Change: the addresses of your proxies and Prometheus. No filtered user may be among them.
            - --allow-from=10.244.0.0/16
            - --workers=2
          env:
            - name: VERDICTD_TOKEN
              valueFrom:
                secretKeyRef: {name: verdictd, key: token}
            - name: VERDICTD_DATABASE
              valueFrom:
                secretKeyRef: {name: verdictd, key: database}
          ports:
            - {name: api, containerPort: 8470}
            - {name: pages, containerPort: 8471}
          # An httpGet probe comes from the node's address, which --allow-from may not cover. These come from
          # loopback. None asks the database, since decisions go on without it.
          startupProbe:
            exec: &alive
              command:
                - python
                - -ISc
                - &ask >-
                  import http.client, sys; link = http.client.HTTPConnection("127.0.0.1", 8470, timeout=4);
                  link.request("GET", sys.argv[1]); sys.exit(link.getresponse().status != 200)
                - /healthz
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            exec:
              command: [python, -ISc, *ask, /readyz]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            exec: *alive
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          lifecycle:
            # Goes on serving until every node has taken the pod out of the Services.
            preStop:
              exec:
                command: [sleep, "10"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file that is mounted by subPath never gets an edit.
            - {name: policy, mountPath: /etc/verdictd, readOnly: true}
            - {name: state, mountPath: /var/lib/verdictd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policy
          configMap: {name: verdictd-policy}
        # Only copies: of what the database holds, and of feeds, which each new pod downloads.
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
