# Written by `make reference`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodehealers.nodeward.dev
spec:
  group: nodeward.dev
  scope: Cluster
  names:
    kind: NodeHealer
    plural: nodehealers
    categories:
    - nodeward
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Mode
      type: string
      jsonPath: .status.pool.mode
    - name: Nodes
      type: integer
      jsonPath: .status.pool.nodes
    - name: Healing
      type: string
      jsonPath: .status.pool.budgets.maxHealConcurrency.text
    - name: Hour
      type: string
      jsonPath: .status.pool.budgets.maxHealNodesPerHour.text
    - name: Day
      type: string
      jsonPath: .status.pool.budgets.maxHealNodesPerDay.text
    - name: Unavailable
      type: string
      jsonPath: .status.pool.budgets.maxUnavailable.text
    - name: Breaker
      type: string
      jsonPath: .status.pool.breaker
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'A nodeward policy: which nodes, which faults, and within which limits.'
        type: object
        properties:
          spec:
            type: object
            properties:
              nodeSelector:
                description: Selects the pool's nodes. It must not be empty.
                type: object
                properties:
                  matchLabels:
                    description: The labels that must all match.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: More label tests, which must all pass.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's name.
                          type: string
                          minLength: 1
                        operator:
                          description: '`NotIn` also matches if the label is missing.'
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: Required for `In` and `NotIn`. Not allowed otherwise.
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
              dryRun:
                description: 'Only plan and report. No node is changed, and no ticket is opened. Default: false.'
                type: boolean
              unhealthyConditions:
                description: 'The faults to act on. Other types are only reported. Default: the 12 basic GPU fault types.'
                type: array
                items:
                  type: object
                  properties:
                    runbook:
                      description: '`heal`, `isolate`, `reset`, `restart-plugin`, `cordon-only`, or one of `runbooks`. The default depends on the type.'
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    matchers:
                      description: An alert whose labels match any of these selectors is this fault.
                      type: array
                      items:
                        type: object
                        properties:
                          matchLabels:
                            description: The labels that must all match.
                            type: object
                            additionalProperties:
                              type: string
                          matchExpressions:
                            description: More label tests, which must all pass.
                            type: array
                            items:
                              type: object
                              properties:
                                key:
                                  description: The label's name.
                                  type: string
                                  minLength: 1
                                operator:
                                  description: '`NotIn` also matches if the label is missing.'
                                  type: string
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                values:
                                  description: Required for `In` and `NotIn`. Not allowed otherwise.
                                  type: array
                                  items:
                                    type: string
                              required:
                              - key
                              - operator
                    expr:
                      description: 'For your own type: PromQL that returns a series for each faulty node. `nodeward rules` and verification use it.'
                      type: string
                      maxLength: 4000
                    type:
                      description: A fault type, such as `GPUDeviceLost`. Your own type needs a `runbook`, and `expr` or `matchers`.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    enableCheck:
                      description: '`false` ignores the fault. Default: true.'
                      type: boolean
                    enableHealing:
                      description: '`false` only reports the fault. Default: true.'
                      type: boolean
                    durationTime:
                      description: How long the fault must last, from the alert's `startsAt`, before the node is disturbed. The default depends on the type, and is `5m` for your own.
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    cordonAfter:
                      description: Cordon after this time, without waiting for `durationTime`. If the fault then clears, the node is verified and released.
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    priority:
                      description: 'Waiting nodes go by highest priority, then by age. Default: 50.'
                      type: integer
                      minimum: 0
                      maximum: 100
                    approve:
                      description: 'The steps that need approval: `forceDrain`, or any runbook step except `awaitRepair`. A remedy includes the harsher remedies. List each action by name.'
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    approveAbove:
                      description: Overrides the policy's `approveAbove` for this fault.
                      type: object
                      properties:
                        gpus:
                          description: Approval is needed if the affected jobs hold more GPUs than this, on all their nodes.
                          type: integer
                          minimum: 0
                      required:
                      - gpus
                    drain:
                      description: Overrides `drain.mode` for this fault. With several faults, the most urgent mode applies.
                      type: string
                      enum:
                      - evict
                      - checkpoint
                      - finish
                    scope:
                      description: '`gpu` evicts only the pods on the faulty GPU, and resets it. If that fails or is uncertain, the whole node is drained. The runbook must have `resetGpu`, and defaults to `reset`. Default: "node".'
                      type: string
                      enum:
                      - node
                      - gpu
                  required:
                  - type
                nullable: true
              runbooks:
                description: Your own runbooks.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: What a fault's `runbook` calls it. A built-in runbook of that name is replaced.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    steps:
                      description: '`cordon`; then `ticket` and `drain`, if wanted; then either `replace`, or at most one of `restartDevicePlugin`, `resetGpu`, `reboot`, `powerCycle` and `awaitRepair`, followed by `verify` and `uncordon`. The config''s `actions` may stand anywhere after `cordon`, and before `verify`, `awaitRepair` and `replace`.'
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    ladder:
                      description: 'What to try when the remedy fails: any of `reboot`, `powerCycle`, `replace` and `ticket` that are harsher, in that order, and actions before the last two. Default: the harsher built-in ones but `replace`.'
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                      nullable: true
                  required:
                  - name
                  - steps
              nodeHealingPolicy:
                description: The pool's budgets. A limit of 0 allows nothing.
                type: object
                properties:
                  maxHealConcurrency:
                    description: 'The most nodes that are healed at once, from permit to release. A node that waits for a person does not count. Default: 3.'
                    type: integer
                    minimum: 0
                  maxHealNodesPerHour:
                    description: 'The most heals that may start in any hour. An incident counts once, at its first permit, even for only a drain. Default: 5.'
                    type: integer
                    minimum: 0
                  maxHealNodesPerDay:
                    description: 'The most heals that may start in any 24 hours. Default: 20.'
                    type: integer
                    minimum: 0
                  maxUnavailable:
                    description: 'Cordoning stops when this many nodes (rounded up) are cordoned or NotReady, for any reason. Default: the larger of 20% and `maxHealConcurrency`.'
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                  minAvailable:
                    description: A cordon must leave this many nodes (rounded up) in service.
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                  minNodeCoolingMinutes:
                    description: 'Minutes between a node''s heal and its next permit. Default: 30.'
                    type: number
                    minimum: 0
                    maximum: 10080
                  topology:
                    description: 'Limits for each rack or zone. An unset limit does not apply. Without an entry for `nvidia.com/gpu.clique`, each NVLink domain has `maxHealConcurrency: 2`.'
                    type: array
                    items:
                      type: object
                      properties:
                        maxHealConcurrency:
                          description: The most nodes that are healed at once, from permit to release. A node that waits for a person does not count.
                          type: integer
                          minimum: 0
                        maxHealNodesPerHour:
                          description: The most heals that may start in any hour. An incident counts once, at its first permit, even for only a drain.
                          type: integer
                          minimum: 0
                        maxHealNodesPerDay:
                          description: The most heals that may start in any 24 hours.
                          type: integer
                          minimum: 0
                        maxUnavailable:
                          description: Cordoning stops when this many nodes (rounded up) are cordoned or NotReady, for any reason.
                          x-kubernetes-int-or-string: true
                          minimum: 0
                          pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                        minAvailable:
                          description: A cordon must leave this many nodes (rounded up) in service.
                          x-kubernetes-int-or-string: true
                          minimum: 0
                          pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                        label:
                          description: The node label that names a rack or zone. Nodes without it are one group.
                          type: string
                          minLength: 1
                      required:
                      - label
              breaker:
                description: Stops new cordons and permits when too many nodes fail, until `nodeward resume`.
                type: object
                properties:
                  maxFaulted:
                    description: 'The breaker trips when more nodes than this have faulted, and never for 3 or fewer. Default: "30%".'
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                  within:
                    description: 'How long a fault counts, also for `topology`. Default: "10m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  topology:
                    description: A breaker for each rack or row. Its nodes are cordoned but not drained, and share one ticket. Without an entry for `nvidia.com/gpu.clique`, each NVLink domain has one with the defaults.
                    type: array
                    items:
                      type: object
                      properties:
                        maxFaulted:
                          description: 'The breaker trips when more nodes than this have faulted, and never for 3 or fewer. Default: "30%".'
                          x-kubernetes-int-or-string: true
                          minimum: 0
                          pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                        label:
                          description: The node label that names a rack or row. Nodes without it belong to no group.
                          type: string
                          minLength: 1
                        verifyWhenCleared:
                          description: 'Verify and release each node when its alert resolves, without waiting for `repaired`. Default: false.'
                          type: boolean
                      required:
                      - label
              maintenanceWindows:
                description: 'When drains and remedies may start. A heal may run past the window''s end. Default: always.'
                type: array
                items:
                  type: object
                  properties:
                    days:
                      description: 'The days on which the window opens. Default: ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].'
                      type: array
                      items:
                        type: string
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                      minItems: 1
                      nullable: true
                    start:
                      description: When it opens.
                      type: string
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                    end:
                      description: When it closes. If this is not after `start`, it means the next day.
                      type: string
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                    timeZone:
                      description: An IANA time zone, such as `Europe/Berlin` or `UTC`.
                      type: string
                  required:
                  - start
                  - end
                  - timeZone
              outsideWindows:
                description: 'With `drain`, a faulty node is drained at any time. Only its remedy waits for a window. Default: "wait".'
                type: string
                enum:
                - wait
                - drain
              plannedWork:
                description: Settings for rollouts and cloud maintenance.
                type: object
                properties:
                  approve:
                    description: The steps that need approval. By default, a step needs it if it does for every fault that can lead to that step.
                    type: array
                    items:
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                  drain:
                    description: Overrides `drain.mode` for planned work.
                    type: string
                    enum:
                    - evict
                    - checkpoint
                    - finish
                  rebootWhen:
                    description: Nodes with these labels are rebooted in the rollout `reboot-POOL`. For another reboot, remove the labels and add them again.
                    type: object
                    properties:
                      matchLabels:
                        description: The labels that must all match.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: More label tests, which must all pass.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's name.
                              type: string
                              minLength: 1
                            operator:
                              description: '`NotIn` also matches if the label is missing.'
                              type: string
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              description: Required for `In` and `NotIn`. Not allowed otherwise.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                  providerNotices:
                    description: 'Drain a node before its cloud''s maintenance, and clear the event if a driver can. Default: true.'
                    type: boolean
                  noticeLead:
                    description: 'How long before the cloud''s deadline that work may begin. Default: "1d".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              repeatOffender:
                description: Stops rebooting a node that fails too often.
                type: object
                properties:
                  incidents:
                    description: 'A node gets a ticket instead of a reboot when it reaches this many incidents. `repaired` resets the count. Default: 3.'
                    type: integer
                    minimum: 2
                  within:
                    description: 'How far back incidents count. Only those that got a permit count. Default: "7d".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              flapping:
                description: Detects short faults that keep coming back.
                type: object
                properties:
                  times:
                    description: 'A fault that clears this many times before nodeward acts becomes `FaultFlapping`. Default: 5.'
                    type: integer
                    minimum: 2
                    maximum: 100
                  within:
                    description: 'How far back those times count. Default: "6h".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              timeouts:
                description: How long each step may take.
                type: object
                properties:
                  cordon:
                    description: 'Raise an alarm if a faulty node stays uncordoned this long. Default: "5m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  drain:
                    description: 'How long a drain may take before `drain.whenBlocked` applies. Default: "30m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  deadKubelet:
                    description: 'After this, a NotReady node whose pods are all evicted is power-cycled or replaced, or else gets a ticket. It also limits `drain.hungPods`, up to half of `timeouts.drain`. Default: "5m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  resetGpu:
                    description: 'How long a GPU reset or a device plugin restart may take before the ladder''s next rung. Default: "5m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  reboot:
                    description: 'How long a reboot, a power cycle or a replacement may take before the next rung. Default: "20m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  verify:
                    description: 'How long verification may take before the next rung. A `stableFor` period that has started may finish. Default: "15m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  join:
                    description: 'A new node fails its check if it is not Ready with its GPUs in this time. Default: "1h".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  approval:
                    description: 'An unanswered request becomes a ticket after this time. An approval expires after it too. Default: "4h".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  reminder:
                    description: 'How often a waiting node''s ticket is updated. A node that queues this long raises an alarm. Default: "1d".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              drain:
                description: How jobs leave a node.
                type: object
                properties:
                  mode:
                    description: '`evict` ends jobs now. `checkpoint` first asks them to save. `finish` waits for them. Default: "evict".'
                    type: string
                    enum:
                    - evict
                    - checkpoint
                    - finish
                  finishWithin:
                    description: 'How long `finish` waits before it evicts a job. Default: "12h".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  checkpointWithin:
                    description: 'How long `checkpoint` waits for a job''s answer before it evicts the job. Default: "15m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  jobs:
                    description: Other modes for some jobs. The first matching rule applies.
                    type: array
                    items:
                      type: object
                      properties:
                        namespaces:
                          description: Matches pods in these namespaces. Set this, `selector`, or both.
                          type: array
                          items:
                            type: string
                        selector:
                          description: Matches pods with these labels.
                          type: object
                          properties:
                            matchLabels:
                              description: The labels that must all match.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: More label tests, which must all pass.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's name.
                                    type: string
                                    minLength: 1
                                  operator:
                                    description: '`NotIn` also matches if the label is missing.'
                                    type: string
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  values:
                                    description: Required for `In` and `NotIn`. Not allowed otherwise.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                        mode:
                          description: Overrides the fault's `drain` and `drain.mode` for these jobs.
                          type: string
                          enum:
                          - evict
                          - checkpoint
                          - finish
                        within:
                          description: Overrides `finishWithin` or `checkpointWithin` for these jobs.
                          type: string
                          pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                        faults:
                          description: Limits the rule to these faults.
                          type: array
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                      required:
                      - mode
                  leaveInPlace:
                    description: Pods to treat like DaemonSet pods. They are not evicted, and do not delay a remedy.
                    type: array
                    items:
                      type: object
                      properties:
                        namespaces:
                          description: Matches pods in these namespaces. Set this, `selector`, or both.
                          type: array
                          items:
                            type: string
                        selector:
                          description: Matches pods with these labels.
                          type: object
                          properties:
                            matchLabels:
                              description: The labels that must all match.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: More label tests, which must all pass.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's name.
                                    type: string
                                    minLength: 1
                                  operator:
                                    description: '`NotIn` also matches if the label is missing.'
                                    type: string
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  values:
                                    description: Required for `In` and `NotIn`. Not allowed otherwise.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                  hungPods:
                    description: 'For an evicted pod that still exists `timeouts.deadKubelet` after its grace period: `proceed` goes on to the reboot, and `wait` waits until `timeouts.drain`. Default: "proceed".'
                    type: string
                    enum:
                    - proceed
                    - wait
                  podsWithoutOwner:
                    description: 'What to do with a pod that has no controller. Nothing recreates it after an eviction. Default: "wait".'
                    type: string
                    enum:
                    - wait
                    - evict
                  podsWithEmptyDir:
                    description: 'What to do with a pod that would lose an emptyDir. GPU jobs often use one for `/dev/shm`. Default: "evict".'
                    type: string
                    enum:
                    - wait
                    - evict
                  whenBlocked:
                    description: 'After `timeouts.drain`, `force` deletes the remaining pods, even protected ones. A fault''s `approve: [forceDrain]` asks a person instead. Default: "ticket".'
                    type: string
                    enum:
                    - ticket
                    - force
              approve:
                description: The steps that need approval for every fault, beside each fault's own.
                type: array
                items:
                  type: string
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
              approveAbove:
                description: Ask a person before a drain ends jobs that hold many GPUs.
                type: object
                properties:
                  gpus:
                    description: Approval is needed if the affected jobs hold more GPUs than this, on all their nodes.
                    type: integer
                    minimum: 0
                required:
                - gpus
              verify:
                description: What a node must show before it is released.
                type: object
                properties:
                  stableFor:
                    description: 'How long all checks must pass before the release. Default: "2m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  gpus:
                    description: 'The allocatable GPUs that each node must have, or 0 for none. Default: learned from the node''s labels and history.'
                    type: integer
                    minimum: 0
                  test:
                    description: A test pod that runs after the other checks pass.
                    type: object
                    properties:
                      image:
                        description: An image with `dcgmi` and `nv-hostengine`, or AMD's `rvs`. Set this or `podTemplate`.
                        type: string
                        minLength: 1
                      level:
                        description: 'The diagnostic''s level. 1 takes seconds, 2 a few minutes, 3 about 15 minutes, and 4 longer. Default: 2.'
                        type: integer
                        minimum: 1
                        maximum: 4
                      podTemplate:
                        description: A PodTemplate in nodeward's namespace with your own test. Exit status 0 passes.
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                      timeout:
                        description: 'The time limit, including the image pull. A test that times out has no verdict. Default: "1h".'
                        type: string
                        pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              checks:
                description: Active checks, on Kubernetes only. They turn on healing of `CheckFailed`, unless `unhealthyConditions` lists it.
                type: array
                items:
                  type: object
                  properties:
                    image:
                      description: An image with `dcgmi` and `nv-hostengine`, or AMD's `rvs`. Set this or `podTemplate`.
                      type: string
                      minLength: 1
                    level:
                      description: 'The diagnostic''s level. 1 takes seconds, 2 a few minutes, 3 about 15 minutes, and 4 longer. Default: 2.'
                      type: integer
                      minimum: 1
                      maximum: 4
                    podTemplate:
                      description: A PodTemplate in nodeward's namespace with your own test. Exit status 0 passes.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    timeout:
                      description: 'The time limit, including the image pull. A test that times out has no verdict. Default: "1h".'
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    name:
                      description: The name for `nodeward test --check`.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    newNodes:
                      description: 'Hold each new node of the pool until it passes. Default: false.'
                      type: boolean
                    every:
                      description: How often to run it on each node. The node must be idle, with no job waiting for it.
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    after:
                      description: Run it after the repair of these fault types, or after a `Rollout` or a `TakenOut`.
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    slowPercent:
                      description: 'A result below this percentage of the peers'' median fails. 0 only records the results. Default: 80.'
                      type: integer
                      minimum: 0
                      maximum: 100
                      exclusiveMaximum: true
                  required:
                  - name
              maxPeriodicChecks:
                description: 'The most nodes (rounded up) in periodic checks at once. Default: "2%".'
                x-kubernetes-int-or-string: true
                minimum: 0
                pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
              collector:
                description: Your pod that collects evidence on the node before a remedy, a ticket or an approval.
                type: object
                properties:
                  podTemplate:
                    description: A PodTemplate in nodeward's namespace. The end of its output is stored, so print no secrets.
                    type: string
                    pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                  timeout:
                    description: 'How long it may delay the next step. If it fails, the heal continues. Default: "3m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                required:
                - podTemplate
              xids:
                description: 'Maps an Xid to a fault type or `ignore`: `{109: ignore}`.'
                type: object
                additionalProperties:
                  type: string
                  pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
              conditionSources:
                description: 'The monitors whose node conditions count as faults. Default: ["node-problem-detector", "eks", "aks", "nvsentinel"].'
                type: array
                items:
                  type: string
                  enum:
                  - node-problem-detector
                  - eks
                  - aks
                  - nvsentinel
                nullable: true
              cordonedByOthers:
                description: '`heal` takes over a faulty node that somebody else has cordoned. Their cordon stays afterwards. Default: "wait".'
                type: string
                enum:
                - wait
                - heal
              machineHealingTemplate:
                description: Tencent TKE names its runbook here. nodeward has its own, so the key is read and unused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - nodeSelector
            x-kubernetes-validations:
            - rule: has(self.unhealthyConditions) || !has(oldSelf.unhealthyConditions)
              message: unhealthyConditions has no value. List its entries, or write [] for none
            - rule: has(self.conditionSources) || !has(oldSelf.conditionSources)
              message: conditionSources has no value. List its entries, or write [] for none
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
              lastAccepted:
                description: What stays in force while the spec is refused.
                type: object
                properties:
                  generation:
                    type: integer
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - generation
                - spec
              pool:
                type: object
                properties:
                  mode:
                    type: string
                  nodes:
                    type: integer
                  budgets:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        used:
                          type: integer
                        limit:
                          type: integer
                        text:
                          type: string
                  breaker:
                    type: string
                  stoppedBecause:
                    type: string
        required:
        - spec
