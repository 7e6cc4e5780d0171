{{- $repository := required "image.repository is required: no image is published, so build the Dockerfile and push it" .Values.image.repository }}
{{- $folder := "/etc/bigquery-quota-exporter" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bigquery-quota-exporter.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "bigquery-quota-exporter.selector" . | nindent 6 }}
  template:
    metadata:
      {{- /* No chart version here: a new one would restart the pod, and each start is billed a cold poll. */}}
      labels:
        {{- include "bigquery-quota-exporter.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "bigquery-quota-exporter.serviceAccount" . }}
      automountServiceAccountToken: false
      {{- /* Service links would be variables with the prefix of the exporter's own overrides. */}}
      enableServiceLinks: false
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: exporter
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- if .Values.demo }}
            - --demo
            {{- else }}
            - --config.file={{ $folder }}/config/config.yaml
            {{- end }}
            {{- if .Values.web.existingSecret }}
            - --web.config.file={{ $folder }}/web/{{ .Values.web.key }}
            {{- end }}
            {{- with .Values.web.externalUrl }}
            - {{ print "--web.external-url=" . | quote }}
            {{- end }}
            - --web.listen-address=:19348
            - --log.level={{ .Values.log.level }}
            - --log.format={{ .Values.log.format }}
          {{- if or .Values.credentials.existingSecret .Values.extraEnv }}
          env:
            {{- if .Values.credentials.existingSecret }}
            - name: GOOGLE_APPLICATION_CREDENTIALS
              value: {{ $folder }}/credentials/{{ .Values.credentials.key }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 19348
          readinessProbe:
            {{- include "bigquery-quota-exporter.probe" (list . "/-/ready") | nindent 12 }}
          livenessProbe:
            {{- include "bigquery-quota-exporter.probe" (list . "/-/healthy") | nindent 12 }}
            failureThreshold: 6
          {{- /* So that `kubectl describe` shows why a configuration was refused. */}}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $key := list "resources" "securityContext" }}
          {{- with get $.Values $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- $volumes := list }}
          {{- if not .Values.demo }}
          {{- $volumes = append $volumes (dict "name" "config" "configMap" (dict "name" (include "bigquery-quota-exporter.fullname" .))) }}
          {{- end }}
          {{- range $name := list "credentials" "web" }}
          {{- with (get $.Values $name).existingSecret }}
          {{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" .)) }}
          {{- end }}
          {{- end }}
          {{- /* Whole folders: a subPath mount would not follow a rotated key or certificate. */}}
          {{- $mounts := list }}
          {{- range $volumes }}
          {{- $mounts = append $mounts (dict "name" .name "mountPath" (print $folder "/" .name) "readOnly" true) }}
          {{- end }}
          {{- with concat $mounts (.Values.extraVolumeMounts | default list) }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with concat $volumes (.Values.extraVolumes | default list) }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
