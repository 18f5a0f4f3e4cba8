# Runs a suite as eight shards, each of which pushes its evidence. The verdict is that of
#   proofmark merge s3://BUCKET/JOB
# The image is deploy/Containerfile's, with your suite copied to /evals.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: proofmark-
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 1
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: proofmark
          image: example.com/evals:latest
          command: [sh, -c]
          # Exits 1 and 3 are verdicts on trials, and must not make Kubernetes run the shard again.
          # After any other failure, `latest` may be an older run.
          args:
            - |
              # A pod sees all of its node's cores, so --jobs follows the request below.
              proofmark run suite.yaml --jobs 2 --shard "$((JOB_COMPLETION_INDEX + 1))/$SHARDS"
              status=$?
              case $status in
                0|1|3) exec proofmark push latest "s3://$BUCKET/$JOB" ;;
                *) exit $status ;;
              esac
          env:
            - {name: SHARDS, value: "8"}
            - {name: BUCKET, value: evidence}
            - name: JOB
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-name']
          # The AWS_* variables, and the model provider's key.
          envFrom:
            - secretRef: {name: proofmark}
          resources:
            requests: {cpu: "2", memory: 4Gi}
