# Fill nodes up instead of spreading pods out, and count GPUs most.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
              - {name: nvidia.com/gpu, weight: 3}
      # Without this, the default spreading of replicas outweighs the packing.
      - name: PodTopologySpread
        args: {defaultingType: List}
