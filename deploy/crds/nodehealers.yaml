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
                description: The nodes of the pool, by their labels. It may not be empty.
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all be there, with these values.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Tests of labels that must all hold as well.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's name.
                          type: string
                          minLength: 1
                        operator:
                          description: How the label is tested. `NotIn` also holds where the label is missing.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: Required for `In` and `NotIn`, and refused for the others.
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
              dryRun:
                description: 'Plan and report only: change no node, and open no ticket. Default: false.'
                type: boolean
              unhealthyConditions:
                description: 'The faults to act on, and how. Types that the list omits are only reported. Left out: the 12 basic GPU fault types.'
                type: array
                items:
                  type: object
                  properties:
                    runbook:
                      description: 'What is done about it: `heal`, `isolate`, `reset`, `restart-plugin`, `cordon-only`, or one of `runbooks`. Left out: the type''s own.'
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    matchers:
                      description: Selectors over an alert's labels. An alert that matches any one of them is this fault.
                      type: array
                      items:
                        type: object
                        properties:
                          matchLabels:
                            description: Labels that must all be there, with these values.
                            type: object
                            additionalProperties:
                              type: string
                          matchExpressions:
                            description: Tests of labels that must all hold as well.
                            type: array
                            items:
                              type: object
                              properties:
                                key:
                                  description: The label's name.
                                  type: string
                                  minLength: 1
                                operator:
                                  description: How the label is tested. `NotIn` also holds where the label is missing.
                                  type: string
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                values:
                                  description: Required for `In` and `NotIn`, and refused for the others.
                                  type: array
                                  items:
                                    type: string
                              required:
                              - key
                              - operator
                    expr:
                      description: 'For a type of your own: PromQL that gives a series for each node that has the fault. `nodeward rules` prints its alert rule, and verification evaluates it.'
                      type: string
                      maxLength: 4000
                    type:
                      description: A fault type, such as `GPUDeviceLost`, or a name of your own with a `runbook`, and `expr` or `matchers`.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    enableCheck:
                      description: '`false` ignores the fault. Default: true.'
                      type: boolean
                    enableHealing:
                      description: '`false` reports the fault, and touches nothing. Default: true.'
                      type: boolean
                    durationTime:
                      description: 'How long the fault must last, from the alert''s `startsAt`, before the node is disturbed. Left out: the type''s own, or `5m` for a type of yours.'
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    cordonAfter:
                      description: Cordon this soon, ahead of `durationTime`. If the fault then passes, the node is verified and released.
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    priority:
                      description: 'Among the nodes that wait, the higher goes first, and then the older. Default: 50.'
                      type: integer
                      minimum: 0
                      maximum: 100
                    approve:
                      description: 'The steps that wait for a person''s approval: `forceDrain`, or any that a runbook may list but `awaitRepair`. Naming a remedy covers the harsher ones too. An action must be named itself.'
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    approveAbove:
                      description: Takes the place of the policy's `approveAbove` for this fault.
                      type: object
                      properties:
                        gpus:
                          description: A person is asked if the jobs to be ended hold more GPUs than this, over all their nodes.
                          type: integer
                          minimum: 0
                      required:
                      - gpus
                    drain:
                      description: Takes the place of `drain.mode` for this fault. Of several faults, the most urgent wins.
                      type: string
                      enum:
                      - evict
                      - checkpoint
                      - finish
                    scope:
                      description: '`gpu` evicts only the pods on the faulty GPU, and resets it. In doubt, or if that fails, the whole node is drained. Its runbook is `reset`, unless another with `resetGpu` is named. Default: "node".'
                      type: string
                      enum:
                      - node
                      - gpu
                  required:
                  - type
              runbooks:
                description: Runbooks of your own, beside the built-in ones or in their place.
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
                      description: 'What to try when the remedy fails: any of `reboot`, `powerCycle`, `replace` and `ticket` that are harsher, in that order, and actions before the last two. Left out: the harsher built-in ones but `replace`.'
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                  required:
                  - name
                  - steps
              nodeHealingPolicy:
                description: The pool's budgets. A limit of 0 lets nothing through.
                type: object
                properties:
                  maxHealConcurrency:
                    description: 'The most nodes between their permit and their release. One that waits for a person holds no slot. Default: 3.'
                    type: integer
                    minimum: 0
                  maxHealNodesPerHour:
                    description: 'The most heals that may begin in any hour. An incident counts once, at its first permit, even if its node is only drained. Default: 5.'
                    type: integer
                    minimum: 0
                  maxHealNodesPerDay:
                    description: 'The most heals that may begin in any 24 hours. Default: 20.'
                    type: integer
                    minimum: 0
                  maxUnavailable:
                    description: 'No node is cordoned once this many, rounded up, are cordoned or NotReady, whoever caused it. Left out: the larger of 20% and `maxHealConcurrency`.'
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                  minAvailable:
                    description: No node is cordoned if fewer than this would stay in service. A percentage is rounded up.
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                  minNodeCoolingMinutes:
                    description: 'The minutes from the end of a node''s heal to its next permit. Default: 30.'
                    type: number
                    minimum: 0
                    maximum: 10080
                  topology:
                    description: 'Limits on each rack or zone of the pool. A limit that is left out does not apply. With no entry for `nvidia.com/gpu.clique`, each NVLink domain has `maxHealConcurrency: 2`.'
                    type: array
                    items:
                      type: object
                      properties:
                        maxHealConcurrency:
                          description: The most nodes between their permit and their release. One that waits for a person holds no slot.
                          type: integer
                          minimum: 0
                        maxHealNodesPerHour:
                          description: The most heals that may begin in any hour. An incident counts once, at its first permit, even if its node is only drained.
                          type: integer
                          minimum: 0
                        maxHealNodesPerDay:
                          description: The most heals that may begin in any 24 hours.
                          type: integer
                          minimum: 0
                        maxUnavailable:
                          description: No node is cordoned once this many are cordoned or NotReady, whoever caused it. A percentage is rounded up.
                          x-kubernetes-int-or-string: true
                          minimum: 0
                          pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                        minAvailable:
                          description: No node is cordoned if fewer than this would stay in service. A percentage is rounded up.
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
                description: Stops new cordons and permits when too many nodes fault at once, until `nodeward resume`.
                type: object
                properties:
                  maxFaulted:
                    description: 'The breaker trips when more nodes than this have faulted, and never for 3 or fewer. Default: "30%".'
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
                  within:
                    description: 'How long a node''s fault counts towards this breaker and those of `topology`. Default: "10m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  topology:
                    description: A milder breaker for each rack or row. Its nodes are cordoned but not drained, and share one ticket. With no entry for `nvidia.com/gpu.clique`, each NVLink domain has the default one.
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
                          description: The node label that names a rack or row. Nodes without it are in none.
                          type: string
                          minLength: 1
                        verifyWhenCleared:
                          description: 'Verify and release each node when its alert resolves, without waiting for `repaired`. Default: false.'
                          type: boolean
                      required:
                      - label
              maintenanceWindows:
                description: 'When drains and remedies get their permits. A heal that has begun may run past the end. Left out: always.'
                type: array
                items:
                  type: object
                  properties:
                    days:
                      description: 'The days on which it opens. Default: ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].'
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
                    start:
                      description: When it opens.
                      type: string
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                    end:
                      description: When it closes. A time that is not after `start` lies in the next day.
                      type: string
                      pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                    timeZone:
                      description: The IANA time zone of those days and times, such as `Europe/Berlin` or `UTC`.
                      type: string
                  required:
                  - start
                  - end
                  - timeZone
              outsideWindows:
                description: '`drain` lets a faulty node be drained at any time, and only its remedy waits for a window. Default: "wait".'
                type: string
                enum:
                - wait
                - drain
              plannedWork:
                description: What applies to rollouts and to a cloud's maintenance.
                type: object
                properties:
                  approve:
                    description: 'The steps that wait for a person''s approval. Left out: each step that needs one for every fault that can lead to it.'
                    type: array
                    items:
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                  drain:
                    description: Takes the place of `drain.mode` for planned work.
                    type: string
                    enum:
                    - evict
                    - checkpoint
                    - finish
                  rebootWhen:
                    description: Nodes with these labels ask for a reboot, and get one in the rollout `reboot-POOL`. A node asks again by losing the labels and getting them back.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be there, with these values.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: Tests of labels that must all hold as well.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's name.
                              type: string
                              minLength: 1
                            operator:
                              description: How the label is tested. `NotIn` also holds where the label is missing.
                              type: string
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              description: Required for `In` and `NotIn`, and refused for the others.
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
                description: When a node has faulted too often for another reboot to be worth it.
                type: object
                properties:
                  incidents:
                    description: 'The incident with this number gets a ticket, not a reboot. `repaired` clears the count. Default: 3.'
                    type: integer
                    minimum: 2
                  within:
                    description: 'How far back a node''s earlier incidents count. Only those that got a permit do. Default: "7d".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              flapping:
                description: When a fault that keeps coming back for a short time is a fault of its own.
                type: object
                properties:
                  times:
                    description: 'A fault that passes this often, each time before it is acted on, is `FaultFlapping`. Default: 5.'
                    type: integer
                    minimum: 2
                    maximum: 100
                  within:
                    description: 'How far back those times count. Default: "6h".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              timeouts:
                description: How long each wait lasts, and so when the next thing is tried.
                type: object
                properties:
                  cordon:
                    description: 'A faulty node that could not be cordoned for this long raises an alarm. Default: "5m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  drain:
                    description: 'After this, `drain.whenBlocked` decides. A ticket names the pods and budgets in the way. Default: "30m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  deadKubelet:
                    description: 'After this, a NotReady node whose pods are all evicted goes to a power cycle or a replacement, or else to a ticket. It is also how long an evicted pod may outlive its grace period (`drain.hungPods`), up to half of `timeouts.drain`. Default: "5m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  resetGpu:
                    description: 'How long a GPU reset or a restart of the device plugin may take before the next rung of the ladder, which is usually a reboot. Default: "5m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  reboot:
                    description: 'How long a reboot, a power cycle or a replacement may take before the next rung. Default: "20m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  verify:
                    description: 'How long verification may take before the next rung. A stable spell that has begun may run to its end. Default: "15m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  join:
                    description: 'How long a new node may take to get Ready with its GPUs. After that, its check has failed. Default: "1h".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  approval:
                    description: 'A request with no answer for this long goes to a ticket. An approval lapses after it too. Default: "4h".'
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
                    description: '`evict` ends jobs now. `checkpoint` first asks them to save, and `finish` lets them run on. Default: "evict".'
                    type: string
                    enum:
                    - evict
                    - checkpoint
                    - finish
                  finishWithin:
                    description: 'In the mode `finish`, how long a job may run on before it is evicted. Default: "12h".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  checkpointWithin:
                    description: 'In the mode `checkpoint`, how long a job has to answer before it is evicted. Default: "15m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  jobs:
                    description: Other modes for some jobs. The first rule that covers a job decides.
                    type: array
                    items:
                      type: object
                      properties:
                        namespaces:
                          description: Covers only the pods in these namespaces. Give this, `selector`, or both.
                          type: array
                          items:
                            type: string
                        selector:
                          description: Covers only the pods that have these labels.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be there, with these values.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: Tests of labels that must all hold as well.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's name.
                                    type: string
                                    minLength: 1
                                  operator:
                                    description: How the label is tested. `NotIn` also holds where the label is missing.
                                    type: string
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  values:
                                    description: Required for `In` and `NotIn`, and refused for the others.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                        mode:
                          description: How these jobs leave, whatever the fault's `drain` and `drain.mode` say.
                          type: string
                          enum:
                          - evict
                          - checkpoint
                          - finish
                        within:
                          description: 'How long they are given. Left out: `finishWithin` or `checkpointWithin`, by the mode.'
                          type: string
                          pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                        faults:
                          description: 'Applies only to these faults. Left out: to all.'
                          type: array
                          items:
                            type: string
                            pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                      required:
                      - mode
                  leaveInPlace:
                    description: Pods that belong to the node, as a DaemonSet's do. They are neither evicted nor waited for, and a remedy goes ahead while they run.
                    type: array
                    items:
                      type: object
                      properties:
                        namespaces:
                          description: Covers only the pods in these namespaces. Give this, `selector`, or both.
                          type: array
                          items:
                            type: string
                        selector:
                          description: Covers only the pods that have these labels.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be there, with these values.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: Tests of labels that must all hold as well.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's name.
                                    type: string
                                    minLength: 1
                                  operator:
                                    description: How the label is tested. `NotIn` also holds where the label is missing.
                                    type: string
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  values:
                                    description: Required for `In` and `NotIn`, and refused for the others.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                  hungPods:
                    description: 'Whether to go on to a reboot when an evicted pod is still there `timeouts.deadKubelet` after its grace period, or wait for it until `timeouts.drain`. Default: "proceed".'
                    type: string
                    enum:
                    - proceed
                    - wait
                  podsWithoutOwner:
                    description: 'Whether to wait for a pod that has no controller, or evict it. Nothing recreates it. Default: "wait".'
                    type: string
                    enum:
                    - wait
                    - evict
                  podsWithEmptyDir:
                    description: 'Whether to wait for a pod that would lose an emptyDir. GPU jobs mount `/dev/shm` that way. Default: "evict".'
                    type: string
                    enum:
                    - wait
                    - evict
                  whenBlocked:
                    description: 'After `timeouts.drain`, open a ticket, or delete the pods in the way, whatever protects them. A fault''s `approve: [forceDrain]` asks a person for that instead. Default: "ticket".'
                    type: string
                    enum:
                    - ticket
                    - force
              approveAbove:
                description: Ask a person before a drain ends jobs that hold many GPUs.
                type: object
                properties:
                  gpus:
                    description: A person is asked if the jobs to be ended hold more GPUs than this, over all their nodes.
                    type: integer
                    minimum: 0
                required:
                - gpus
              verify:
                description: What a node must show before it is released.
                type: object
                properties:
                  stableFor:
                    description: 'How long every check must hold before the node is released. Default: "2m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                  gpus:
                    description: 'The allocatable GPUs that each node must have, or 0 for nodes with none. Left out: learned from the node''s labels and its past.'
                    type: integer
                    minimum: 0
                  test:
                    description: A test that runs in a pod on the cordoned node, once the other checks pass.
                    type: object
                    properties:
                      image:
                        description: An image with `dcgmi` and `nv-hostengine`, to run `dcgmi diag`. Give this or `podTemplate`.
                        type: string
                        minLength: 1
                      level:
                        description: 'That of `dcgmi diag -r`: 1 takes seconds, 2 a few minutes, 3 about 15, and 4 longer. Default: 2.'
                        type: integer
                        minimum: 1
                        maximum: 4
                      podTemplate:
                        description: A PodTemplate in nodeward's namespace with a test of your own. Status 0 is a pass.
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                      timeout:
                        description: 'How long the test may take, with its image''s pull. After that, it has given no verdict. Default: "1h".'
                        type: string
                        pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
              checks:
                description: Active checks, on Kubernetes. With any, `CheckFailed` is acted on unless it is listed.
                type: array
                items:
                  type: object
                  properties:
                    image:
                      description: An image with `dcgmi` and `nv-hostengine`, to run `dcgmi diag`. Give this or `podTemplate`.
                      type: string
                      minLength: 1
                    level:
                      description: 'That of `dcgmi diag -r`: 1 takes seconds, 2 a few minutes, 3 about 15, and 4 longer. Default: 2.'
                      type: integer
                      minimum: 1
                      maximum: 4
                    podTemplate:
                      description: A PodTemplate in nodeward's namespace with a test of your own. Status 0 is a pass.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    timeout:
                      description: 'How long the test may take, with its image''s pull. After that, it has given no verdict. Default: "1h".'
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    name:
                      description: What `nodeward test --check` calls it.
                      type: string
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    newNodes:
                      description: 'Hold each node that joins the pool, until it has passed. Default: false.'
                      type: boolean
                    every:
                      description: Run it this often on each node, when that is idle and no job waits for it.
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                    after:
                      description: Run it after the repair of these fault types, or after a `Rollout` or a `TakenOut`.
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                    slowPercent:
                      description: 'A figure under this percentage of its peers'' median fails. 0 only keeps the figures. Default: 80.'
                      type: integer
                      minimum: 0
                      maximum: 100
                      exclusiveMaximum: true
                  required:
                  - name
              maxPeriodicChecks:
                description: 'The most nodes that are out of service for a periodic check. A percentage is rounded up. Default: "2%".'
                x-kubernetes-int-or-string: true
                minimum: 0
                pattern: ^([0-9]{1,9}|(100(\.0{1,3})?|[0-9]{1,2}(\.[0-9]{1,3})?) ?%)$
              collector:
                description: A pod of yours that gathers evidence on the node before a remedy, a ticket or an approval.
                type: object
                properties:
                  podTemplate:
                    description: A PodTemplate in nodeward's namespace. The end of its output is kept, so print no secret.
                    type: string
                    pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$
                  timeout:
                    description: 'The longest that it may delay the next step. Its failing stops nothing. Default: "3m".'
                    type: string
                    pattern: ^(0|([0-9]+(\.[0-9]+)? ?(ms|[wdhms]) ?)+)$
                required:
                - podTemplate
              xids:
                description: 'Gives an Xid another fault type, or `ignore`, as in `{109: ignore}`.'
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
              cordonedByOthers:
                description: 'Whether to wait for a faulty node that somebody else has cordoned, or take it over and heal it. Their cordon stays afterwards. Default: "wait".'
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
