---
# Each pod's init container probes the job's own nodes, and training starts only if they all pass. First:
#   kubectl create configmap ddp-probe --from-file=reports/ddp_probe.pyz
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: train}
    spec:
      clusterIP: None
      selector: {job-name: train}
      # A pod is not ready while its init container runs.
      publishNotReadyAddresses: true

  - apiVersion: batch/v1
    kind: Job
    metadata: {name: train}
    spec:
      completionMode: Indexed
      completions: 4
      parallelism: 4
      # Each pod may end by itself. Otherwise the first failure removes the others, and rank 0's log with them.
      backoffLimitPerIndex: 0
      template:
        spec:
          subdomain: train
          restartPolicy: Never
          initContainers:
            - name: probe
              image: &image nvcr.io/nvidia/pytorch:26.01-py3
              command: [python3, /probe/ddp_probe.pyz, --report-dir, /tmp]
              env:
                - {name: WORLD_SIZE, value: "4"}
                - {name: MASTER_ADDR, value: train-0.train}
                - name: NODE_NAME
                  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
              # The same GPUs and adapters as the training, which takes them over.
              resources: &devices
                limits: {nvidia.com/gpu: 8}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: probe, mountPath: /probe}
                - &shm {name: shm, mountPath: /dev/shm}
          containers:
            - name: train
              image: *image
              command: [echo, Your training goes here.]
              resources: *devices
              volumeMounts: [*shm]
          volumes:
            - {name: probe, configMap: {name: ddp-probe}}
            - {name: shm, emptyDir: {medium: Memory}}
