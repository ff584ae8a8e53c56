# Empty the nodes that are under 30% requested, so that an autoscaler can remove them. The scheduler must pack too:
# give its configuration with --config, as in examples/config/pack.yaml.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: pack
    pluginConfig:
      - name: HighNodeUtilization
        args:
          thresholds: {cpu: 30, memory: 30}
    plugins:
      balance:
        enabled: [HighNodeUtilization]
