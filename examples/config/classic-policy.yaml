# A legacy Policy with every predicate and priority that moorage knows.
apiVersion: v1
kind: Policy
predicates:
  - name: CheckNodeCondition
  - name: CheckNodeUnschedulable
  - name: GeneralPredicates
  - name: HostName
  - name: PodFitsHostPorts
  - name: MatchNodeSelector
  - name: PodFitsResources
  - name: NoDiskConflict
  - name: PodToleratesNodeTaints
  - name: PodToleratesNodeNoExecuteTaints
  - name: CheckNodeLabelPresence
    argument:
      labelsPresence: {labels: [retiring], presence: false}
  - name: CheckServiceAffinity
    argument:
      serviceAffinity: {labels: [topology.kubernetes.io/region]}
  - name: MaxEBSVolumeCount
  - name: MaxGCEPDVolumeCount
  - name: MaxCSIVolumeCountPred
  - name: MaxAzureDiskVolumeCount
  - name: CheckVolumeBinding
  - name: NoVolumeZoneConflict
  - name: CheckNodeMemoryPressure
  - name: CheckNodePIDPressure
  - name: CheckNodeDiskPressure
  - name: EvenPodsSpread
  - name: MatchInterPodAffinity
priorities:
  # The first two pull in opposite directions. A real Policy has only one of them.
  - {name: LeastRequestedPriority, weight: 2}
  - {name: MostRequestedPriority, weight: 1}
  - {name: BalancedResourceAllocation, weight: 1}
  - {name: NodePreferAvoidPodsPriority, weight: 10000}
  - {name: SelectorSpreadPriority, weight: 1}
  - {name: TaintTolerationPriority, weight: 1}
  - {name: NodeAffinityPriority, weight: 1}
  - {name: InterPodAffinityPriority, weight: 1}
  - {name: ImageLocalityPriority, weight: 1}
  - {name: EvenPodsSpreadPriority, weight: 2}
  - {name: EqualPriority, weight: 1}
  - name: PreferSSD
    weight: 1
    argument:
      labelPreference: {label: ssd, presence: true}
  - name: SpreadOverRacks
    weight: 1
    argument:
      serviceAntiAffinity: {label: rack}
