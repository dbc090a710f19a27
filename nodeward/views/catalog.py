"""The wording of every reason. Any of it may change: nothing stores or compares a sentence.

`sentences` says how each kind of parameter is written.
"""

WAITS = {
    # Before a cordon
    "SeveralPolicies": "The policies {pools} all select this node, so none acts on it. Change a "
    "nodeSelector.",
    "NoPolicy": "No policy selects this node, so nothing more is done to it.",
    "InMaintenance": "{by} put the node in maintenance until {until}.",
    "OptedOut": "The node has opted out (nodeward.dev/ignore).",
    "NodeBusy": "{detail}",
    "OnlyReported": "The policy only reports {faults} (enableHealing). Use `nodeward heal` to act "
    "on it.",
    "FlapsOnlyReported": "A fault keeps coming back. nodeward does not act, because the policy "
    "does not heal that fault (enableHealing).",
    "AskingWhoseDisk": "A disk has turned read-only. Waiting for Prometheus to show whether it "
    "is the node's own, or a pod's volume.",
    "PodsVolumeIsReadOnly": "A pod's volume has turned read-only. The node's own filesystems are "
    "on other disks, so it stays in service. The condition clears at the next boot.",
    "SeenInDryRun": "{faults} was seen in a dry run. Its alert or a fresh reading must confirm it.",
    "FiringAfterRelease": "{faults} is still firing, but {by} released the node, so it takes jobs. "
    "`nodeward heal {node} --fault {fault}` acts on it.",
    "FaultTooRecent": "Waiting until {until} to see whether {faults} lasts (durationTime).",
    "CordonedByOthers": "Somebody else cordoned this node, and may be working on it. "
    "`nodeward heal {node} --fault {fault}` takes it over.",
    "WebhookIncomplete": "The rest of a large webhook is still arriving.",
    "TooManyUnavailable": "Too many nodes are unavailable: {limit} is {value}{scope}{cause}.",
    "NodesUnavailable": ", and {count} of {size} nodes are cordoned or NotReady",
    "CordonNotApproved": "Action needed: Nobody approved the cordon in time, so the node still "
    "takes jobs. `nodeward retry {node}` asks again.",
    "Cordoning": "The node is being cordoned.",
    "CordonFailed": "The cordon failed: {detail}",
    "CordonLost": "The node was uncordoned, and must be cordoned again. {cause}",
    "NodeNotListed": "The node is not in the worker's list of nodes. nodeward checks whether it "
    "exists.",
    "WatchBroken": "Nothing is decided while the list of nodes is out of date. {detail}",
    "HoldNotAdopted": "The node has nodeward's hold, but no live policy or no incident record, so "
    "it stays cordoned. `nodeward repaired {node}` verifies and releases it.",
    "PoliciesConflict": "The engines have different policies, and neither is stricter in {keys}. "
    "Give them the same policy.",
    # Pauses and breakers
    "PausedByConfigMap": "{detail}",
    "AllPaused": "Every pool is paused {cause}. Use `nodeward resume --all` to continue.",
    "PoolPaused": "Pool {pool} is paused {cause}. Use `nodeward resume {pool}` to continue.",
    "PausedBy": "by {by} since {since}{why}",
    "SpendUnknown": "because the record of how much budget was used is missing",
    "BreakerTripped": "The breaker tripped{because}. `nodeward resume {pool}` resets it.{fleet}",
    "FleetStaysTripped": "A new fault may trip it again until you resume every pool that the "
    "fleet's breaker stopped: `nodeward resume --all`.",
    "TooManyFaults": "{faulted} of {size} nodes faulted within {within} at {at}, above maxFaulted "
    "{most}. They share {shared}",
    "TooManyFaultsInFleet": "{faulted} of {size} nodes in all clusters faulted within {within} at "
    "{at}, above the fleet's maxFaulted {most}",
    "SeveralNotReady": "Other nodes are not Ready too, so the network or the power may be at "
    "fault. Check those first. `nodeward heal {node} --fault NodeNotReady` heals this node anyway.",
    "GroupBreakerTripped": "The breaker for {group} tripped. {verifies} "
    "`nodeward repaired --selector {group}`.",
    # Before a permit
    "PoolInDryRun": "Pool {pool} is in a dry run (dryRun).",
    "HealingDisabled": "The policy no longer heals this fault (enableHealing).",
    "FaultCleared": "The fault has cleared, so no job is evicted unless it returns. "
    "`nodeward repaired {node}` verifies and releases the node.",
    "NeedsHardwareFirst": "{fault} is firing too, and a node with it is never rebooted.",
    "PrometheusDown": "No remedy starts while Prometheus is down, since none could be verified "
    "({detail}). `nodeward heal {node} --fault {fault}` starts it anyway.",
    "OutsideMaintenanceWindow": "The next maintenance window (maintenanceWindows) opens at "
    "{until}. Use `nodeward go-now NODE` to start one node now.",
    "BudgetIsZero": "The policy does not allow this: {limit} is 0{scope}.",
    "BudgetSpent": "The limit is used up: {limit} is {value}{scope}. More is allowed at {until}.",
    "NodeCooling": "The node was healed recently, and {limit} is {value:g}. It can be healed "
    "again at {until}.",
    "NoFreeSlot": "Waiting for a free slot: {limit} is {value}{scope}{cause}.",
    "WaitsForFleet": "It needs a permit under the limits of the whole fleet. {cause}",
    "FleetAsked": "It has asked for one.",
    "FleetTurn": "It is the turn of {clusters}, which has waited longer.",
    "FleetNotCounted": "{clusters} has not reported its use. nodeward stops waiting at {until}.",
    "SlotsOfSilentCluster": "{cause} The cluster {cluster} has not reported since {at}, and keeps "
    "its slots until it does. If it is gone for good, remove it from the config.",
    "FleetUnreachable": "The workflow `fleet` does not answer ({detail}). Check Temporal.",
    "SlotsTaken": ", taken by {nodes}{more}",
    "HasPermit": "It has its permit, and is about to {step}.",
    "RemediationStarting": "Its remediation is starting.",
    # Just before the act
    "IncidentAborted": "The incident was aborted by {by}.",
    "UnknownIncident": "The coordinator does not know this incident.",
    "NoPermit": "The node holds no permit.",
    "CommandPending": "An operator's command must be applied first.",
    "NoDrainNeeded": "No fault needs a drain.",
    "DrainNeedsPerson": "The drain waits for a person.",
    "NotVerified": "The coordinator has no record yet that the node was verified.",
    "AnotherFaultPending": "Another fault is pending: {evidence}.",
    "NodeGone": "The node was deleted or replaced.",
    "NotCordoned": "The node is no longer cordoned by nodeward.",
    "ChangedSinceVerified": "The node changed after it was verified: {detail}.",
    # Dry runs
    "DryRunWouldWait": "Dry run: it would wait. {cause}",
    "DryRunWouldStop": "Dry run: it would {steps}, then wait. {cause}",
    "DryRunWouldHeal": "Dry run: it would {steps}.{waits_for_jobs}{approve_above}",
    "DryRunWouldOnlyVerify": "Dry run: the node has rebooted since the fault, so it would cordon, "
    "verify and uncordon it.",
    "GroupBreakerWouldTrip": "The breaker for {group} would trip.",
    # Steps
    "AwaitingPermit": "Waiting for a permit to {step}.",
    "AwaitingApproval": "Waiting for an approval to {step}, until {until}. Use `nodeward approve "
    "{node} --id {id}` or `nodeward deny {node}`. {cause}",
    "ApprovalIsOver": "Waiting for the next step. The request for approval was answered, or has "
    "expired.",
    "AboveApprovalLimit": "The affected jobs hold {gpus} GPUs, above approveAbove ({most}).",
    "LastRetry": "{detail}",
    "AwaitingCollector": "Waiting for the diagnostics collector to end, until {until}.",
    "AwaitingJobs": "Waiting for {jobs} to end.",
    "JobsRunning": "Waiting for jobs: {detail}.",
    "AwaitingScrape": "Waiting for the exporter's next scrape, which may show the GPUs of {pods}.",
    "Draining": "Waiting for pods to leave the node.",
    "DrainBlocked": "The drain is waiting: {detail}.",
    "Requeueing": "Waiting for {detail}",
    "ForcingDrain": "Deleting the pods that block the drain.",
    "ApplyingRemedy": "Waiting for the {step} to finish.",
    "AwaitingTaskPod": "Waiting for the {kind} pod to end, until {until}: {detail}.",
    "AwaitingDevicePlugin": "Waiting for the device plugin's new pod to start: {detail}.",
    "AwaitingOperatorPods": "Waiting for the GPU Operator's pods to stop: {pods}.",
    "StartingAction": "Waiting for the action {step} to start.",
    "ActionAwaitsReady": "Waiting for the node to be Ready for the action {step}, until {until}.",
    "AwaitingAction": "Waiting for the action {step} to end, until {until}{trouble}. A command "
    "sent now is applied after that.",
    "SendingRemedy": "Sending the {step} request.",
    "AwaitingBoot": "Waiting for the node to come back with a new boot ID, until {until}{trouble}.",
    "AwaitingDeletion": "Waiting for the node to be deleted, until {until}{trouble}.",
    "AwaitingResolve": "Waiting for {evidence} to resolve, until {until}.",
    "Verifying": "Verifying the node.",
    "NotHealthyYet": "Waiting for the node to pass verification, until {until}: {detail}.",
    "AwaitingStablePeriod": "The node must stay healthy until {until} (stableFor).",
    "VerificationAwaitsPrometheus": "Waiting for Prometheus. Verification starts again when it "
    "answers. {detail}",
    "AwaitingGpus": "Waiting for the new node to be Ready with its GPUs, until {until}{caveat}.",
    "CheckAwaitsJobs": "Waiting for the node's jobs to end, because a check evicts nothing: "
    "{detail}. It is cordoned until {until} at the latest. `nodeward release {node}` ends the "
    "wait.",
    "AwaitingOtherChecks": "The check {check} has failed. Waiting up to 5 minutes for other "
    "nodes' results, to see whether the node or the check is at fault.",
    "AwaitingStoppedCheck": "Waiting for the check {check}, which is stopped because it fails on "
    "many nodes. `nodeward resume {pool}` runs it again.",
    "Testing": "Running the active test.",
    "ServiceDown": "Waiting for a service that is unavailable. {detail}",
    # Why faults may be missed
    "PrometheusUnreachable": "{detail}. Its alerts may be missing. Faulty nodes are cordoned, and "
    "no remedy starts until it answers again. Check Prometheus, and prometheus.url.",
    "RulesMissing": "Prometheus does not evaluate nodeward's alert rules, or has no target, so it "
    "raises no fault. Load the output of `nodeward rules`. If you do not use them, set "
    "shippedRules: false.",
    "RulesOutdated": "{cause} Replace them with the output of `nodeward rules`, run with this "
    "config.",
    "RulesOfOlderRelease": "Prometheus has the alert rules of an older release, which fire on one "
    "wrong sample and on old NVLink errors.",
    "RulesDiffer": "Prometheus has alert rules from another release, or for other thresholds or "
    "policies. If a NodeHealer has an expr, list its file in the config that makes the rules.",
    "NoHeartbeat": "Alerts for {cluster} may not reach nodeward. {cause}",
    "HeartbeatNeverCame": "The alert NodewardHeartbeat has not come yet. Load `nodeward rules` "
    "into Prometheus, and the routes that `nodeward init` writes into Alertmanager. It then comes "
    "within 2 minutes, or 30 with an older release's route. If the config has several clusters, "
    "it needs the label cluster. If you do not use these rules, set shippedRules: false.",
    "HeartbeatStopped": "The alert NodewardHeartbeat last came at {since}. Check that it fires in "
    "Prometheus, that Alertmanager has it with no silence, and that its route has "
    "repeat_interval: 1m. Alertmanager's log says why a webhook failed.",
    "HeartbeatStoppedOrSlow": "The alert NodewardHeartbeat last came at {since}. Either alerts do "
    "not reach nodeward, or Alertmanager does not repeat it often enough. Give it the route that "
    "`nodeward init` writes, and check Alertmanager's log.",
    "HeartbeatHasNoRoute": "Alerts arrive, but an outage would be noticed only after {within}, "
    "because NodewardHeartbeat has no route of its own in Alertmanager. Add the one that "
    "`nodeward init` writes.",
    # Planned work
    "RoomKeptForFaults": "{limit} is {value}{scope}, and what is left is kept for a faulty node.",
    "SlotKeptForFaults": "{limit} is {value}{scope}, and the last slot is kept for a faulty node.",
    "PlannedWorkAwaitsPrometheus": "Waiting for Prometheus. Planned work needs it for "
    "verification ({detail}).",
    "IsTakenOut": "{by} took it out{caveat}. `nodeward bring-back {node}` verifies and releases "
    "it. {cause}",
    "MayNotBeEmpty": "Warning: its pods were evicted, but some may still be running. {cause}",
    "TakeOutStuck": "Action needed: {cause} `nodeward retry {node}` continues the take-out, and "
    "`nodeward bring-back {node}` ends it.",
    "NoticeHeldUp": "The cloud has announced maintenance on {nodes}, and nodeward does not drain "
    "them: each is NotReady, cordoned by somebody else, in maintenance, opted out or in a dry run.",
    "AwaitingProvider": "Waiting for the maintenance by {by} to end{trouble}. The node is "
    "drained. It is verified and released when the notice is removed. {cause}",
    "AwaitingCanary": "Waiting for the canary, {node}. {cause}",
    "AwaitingNode": "{node}: {cause}",
    "SeeTheNode": "`nodeward show {node}` says what you can do.",
    "RolloutRateSpent": "The rollout is limited to {value} nodes an hour. The next one starts at "
    "{until}.",
    "NodesNotFree": "Waiting for the nodes that are left ({which}). {cause} `nodeward rollout "
    "cancel {name}` ends the rollout without them.",
    "HasIncident": "Each has an open incident.",
    "IsOutOfService": "Each is NotReady, or cordoned by somebody else.",
    "IsLeftAlone": "Each is in maintenance, has opted out, or is used by another controller.",
    "InNoLivePool": "Each is in no pool, or in a dry run.",
    "LacksRunbook": "Their policy no longer has the rollout's runbook.",
    "PaceSetBy": "{limit} is {value}{scope}, and room for one node is kept for faults",
    # People
    "AwaitingPerson": "Action needed: {cause} `nodeward repaired {node}` verifies and releases "
    "it, and `nodeward retry {node}` tries the step again.",
    "AwaitingParts": "Waiting for a repair. {cause} After the repair, `nodeward repaired {node}` "
    "verifies and releases it.",
    "AwaitingRetry": "Action needed: {cause} Use `nodeward retry {node}` to continue.",
    "VerificationStuck": "Action needed: {cause} After a repair, `nodeward repaired {node}` "
    "verifies and releases it. `nodeward retry {node}` only verifies again, and `nodeward heal "
    "{node} --fault {fault}` starts over.",
    "RepairDidNotHelp": "Action needed: {cause} `nodeward repaired {node}` verifies it again, and "
    "`nodeward retry {node}` goes back to the runbook: {steps}.",
    "MayAbort": "{cause} `nodeward abort NODE` stops the work on this node.",
    "InPhase": "It is {phase}.",
    "BeingTakenOut": "{cause} `nodeward bring-back {node}` cancels the take-out.",
    "TicketNotDone": '{cause} Ticket {ticket} was closed as "{resolution}", which does not '
    "release the node.",
    "Aborted": "Action needed: The incident was aborted by {by}{why}. `nodeward retry {node}` "
    "continues it, and `nodeward repaired {node}` verifies and releases the node.",
    "AbortedAndUncordoned": "Action needed: The incident was aborted, and the node was then "
    "uncordoned. `nodeward retry {node}` cordons it again, and `nodeward release {node}` ends the "
    "incident.",
    "KeepsBeingUncordoned": "Something uncordoned this node {times} times within an hour, so "
    "nodeward has stopped cordoning it. The node takes jobs although it is not verified.",
    "InternalError": "nodeward itself failed while it handled this node: {detail}. "
    "The worker's log has the traceback.",
}

EVENTS = {
    "Detail": "{detail}",
    "FaultSeen": "Fault: {evidence}.",
    "AlertResolved": "The {fault} alert resolved.",
    "ConditionCleared": "{fault} has cleared.",
    "Cordoned": "Cordoned.",
    "CordonTakenOver": "Took over a node that was already cordoned.",
    "CordonedAgain": "Somebody uncordoned the node. It is not verified, so it is cordoned again: "
    "use `nodeward repaired` or `nodeward abort`.",
    "CordonedAfterBoot": "The node was uncordoned as it booted, which the GPU Operator's driver "
    "manager does. A taint kept jobs off it, and it is cordoned again.",
    "StaleHoldRemoved": "The node was in service with an old nodeward.dev/hold, which is removed.",
    "Adopted": "Adopted: the node already carried nodeward's hold.",
    "PermitGranted": "Permit granted to {step}.",
    "HeldBack": "Delayed. {cause}",
    "ApprovalAsked": "Asked for approval to {step}. {cause}",
    "ApprovalReminder": "Reminder: the approval to {step} expires at {until}.",
    "ApprovalExpired": "Nobody approved the {step} in time.",
    "ApprovalTooOld": "The approval expired before the step could act, so it is asked for again.",
    "ReadingTooOld": "The last reading is out of date, so the fault is read again first.",
    "Approved": "{by} approved the {step}{why}.",
    "Denied": "{by} denied the {step}{why}.",
    "JobsGivenTime": "{detail} Jobs are given time to end.",
    "JobsUnknown": "The jobs could not be listed: {detail}.",
    "GangRequeued": "{detail}",
    "Drained": "{detail}",
    "NodeIsDrained": "The node is drained.",
    "DrainTimedOut": "The drain did not end within {within}: {detail}.",
    "DrainForced": "{detail}",
    "DrainNotForced": "The drain was not forced: {detail}.",
    "PodArrived": "A pod has arrived since the drain: {detail}. If it belongs on every node, "
    "add it to drain.leaveInPlace.",
    "PodsHung": "Evicted, but still there long after the grace period: {pods}. A process may hang "
    "in the GPU's driver, and only a reboot ends that.",
    "KubeletDead": "The kubelet is down: {detail}.",
    "RemedyApplied": "{detail}",
    "RemedyFailed": "The {step} failed: {detail}.",
    "ActionRun": "Ran the action {step}{caveat}.",
    "ActionNotRun": "The action {step} was not run: {detail}.",
    "ActionFailed": "The action {step} failed: {detail}.",
    "ActionInDoubt": "The action {step} may be half done: {detail}. The node is not rebooted. "
    "Make sure that the action has ended. Then `nodeward retry {node}` runs it again.",
    "RemedyRequested": "Requested a {step}{caveat}.",
    "RemedyNotSent": "No {step} was sent: {detail}.",
    "MachineIsOff": "The machine is off: {detail}. nodeward did not switch it off, and sent no "
    "{step} in case somebody is working on it. Power it on yourself, or retry if nobody is: a "
    "retry sends the {step}, which powers it on.",
    "RemedyHadNoEffect": "The {step} had no effect within {within}: {detail}.",
    "Booted": "The node is back with boot ID {boot_id}.",
    "NextRung": "{cause} Next on the ladder: {step}.",
    "KeepsHappening": "{cause} This keeps happening.",
    "VerifyingFirst": "{cause} Verifying first.",
    "RebootedSinceFault": "The node has been rebooted since the fault.",
    "ClearedWhileWaiting": "The fault cleared while the node waited.",
    "ReadingsShowFaultGone": "Fresh readings show that the fault is gone.",
    "FaultReturned": "The fault is back.",
    "MoreFaults": "{faults} has been seen too.",
    "WorseFault": "{cause} {faults} has appeared since then, so a retry will now {steps}.",
    "FollowingRunbook": "{faults} is being handled by the runbook {runbook}.",
    "NeedsHardware": "{faults} needs hardware work. A reboot does not fix it.",
    "AwaitingHardware": "{faults} needs hardware work.",
    "GpuFailedElsewhere": "The GPU {gpu} also failed in {node} ({faults}, at {at}), so a reboot "
    "will not fix it. Replace it. `nodeward history --gpu {gpu}` shows its past.",
    "RepeatOffender": "Reboots do not help: this is the node's incident number {count} within "
    "{within}.",
    "Tested": "{detail}",
    "TestSkipped": "No active test was run: {detail}.",
    "Verified": "{detail}",
    "VerificationFailed": "Verification failed: {detail}.",
    "StillFiring": "Verification failed: {evidence} is firing.",
    "Uncordoned": "Uncordoned, and back in service.",
    "ReleasedStillCordoned": "Released. The node stays cordoned, because somebody else cordoned "
    "it too.",
    "ReleasedUnverified": "{by} released it with no verification{why}. {cause}",
    "NotReleased": "Not released. {cause}",
    "ReleaseFailed": "The node was not released: {cause}",
    "StillAwaitingPerson": "Reminder: the node still waits for a person.",
    "AbortedBy": "Aborted by {by}{why}.",
    "AbortOutdated": "{faults} appeared after the abort, so the abort no longer applies.",
    "WorkflowEnded": "Its workflow was ended in Temporal.",
    "HealRequested": "{by} asked for a heal of {fault}{why}.",
    "RetryRequested": "{by} asked for another try{why}.",
    "ReportedRepaired": "{by} says that it is repaired{why}.",
    "PauseChanged": "{pool_or_all} is {action}{why}.",
    "ResumedBy": "{by} resumed{why}.",
    "HandedOverBy": "{by} began a handover{why}.",
    # Planned work
    "HasItsTurn": "The rollout {name} has started on this node{trouble}.",
    "TakenOutBy": "{by} takes it out{caveat}.",
    "CheckRequested": "{by} asked for a check{why}.",
    "CheckIsDue": "It is due for a check{caveat}.",
    "NodeIsNew": "It is new, and takes no job until it has been checked{trouble}.",
    "CheckPassed": "The check {check} passed. {detail}",
    "CheckFailed": "The check {check} failed: {detail}",
    "CheckNotRun": "The check {check} gave no result: {detail}",
    "CheckRunsAgain": "The check {check} runs once more, to confirm that {detail}.",
    "CheckSkipped": "The check {check} was not run: {detail}.",
    "CheckGaveWay": "The periodic check was cancelled: {detail}.",
    "CheckNotBegun": "It could not be cordoned in time, so it is not checked now.",
    "CheckCannotRun": "The check {check} of pool {pool} gave no result on {node}, so nodes may go "
    "unchecked. The reason: {detail}",
    "StartupTaintStays": "{nodes} cannot take jobs: the taint nodeward.dev/untested is not removed "
    "in a dry run, in maintenance, or from a node that has opted out.",
    "CheckStopped": "It failed on {nodes}, so the check itself may be broken. New and repaired "
    "nodes wait for it, and the others stay in service. The last failure: {detail}",
    "NoticeGiven": "{by} has announced maintenance{trouble}.",
    "FaultGoesFirst": "{faults} is handled first. The planned work is tried again afterwards.",
    "NodeNoLongerFree": "The node is no longer free, so the planned work waits for another turn.",
    "TakenOutFirst": "{by} takes it out, which ends its other planned work.",
    "WorkEndedBy": "{by} ended its planned work.",
    "BroughtBackBy": "{by} brings it back{why}.",
    "NoticeGoesFirst": "The cloud's maintenance goes first. The other planned work waits.",
    "NoLongerAsks": "The node no longer asks for a reboot.",
    "NoticeOver": "The cloud's maintenance notice was removed.",
    "PlannedWorkFailed": "The planned work has failed, so this is now an ordinary incident.",
    "WindowSkippedBy": "{by} allowed the work to start outside the maintenance windows{why}.",
    "RolloutStarted": "{by} started the rollout {name}, of {size} nodes{caveat}.",
    "RolloutPausedBy": "{by} paused the rollout {name}{why}. Use `nodeward rollout resume {name}` "
    "to continue.",
    "RolloutResumedBy": "{by} resumed the rollout {name}{why}.",
    "RolloutCancelledBy": "{by} cancelled the rollout {name}{why}.",
    "CanaryFailed": "The rollout {name} has stopped, because its canary {nodes} failed. Find the "
    "cause. `nodeward rollout resume {name}` then tries another node.",
    "RolloutStopped": "The rollout {name} has stopped, because {nodes} failed. Find the cause. "
    "Then use `nodeward rollout resume {name}` to continue.",
    "RolloutDone": "The rollout {name} is over: {done} done, {failed} failed, {skipped} skipped.",
    # One GPU
    "GpuTainted": "Tainted {gpu}. The node is not cordoned, so its other GPUs take new jobs.",
    "CordonedAfterTaint": "Cordoned, in place of the GPU's taint.",
    "OnlyOneGpu": "Only the pods on {gpu} must leave (scope: gpu). Pods that stay on other GPUs: "
    "{staying}.",
    "WholeNode": "The whole node must be drained, and not only one GPU. {cause}",
    "FaultOfTheNode": "{faults} does not have scope: gpu.",
    "DriverAsksForReboot": "The driver asks for a reboot.",
    "GpuIsLost": "A GPU that is lost cannot be reset.",
    "NoGpuNamed": "The report of {faults} names no GPU.",
    "SeveralGpus": "Several GPUs are faulty: {gpus}.",
    "RemedyOfTheNode": "A {step} comes next, which ends every job on the node.",
    "OneGpuNeedsKubernetes": "Only on Kubernetes can one GPU be reset alone.",
    "OnlyNvidiaResets": "Only an NVIDIA GPU can be reset alone, and the node has AMD GPUs.",
    "GpusAreShared": "Its GPUs are sliced or shared, as by MIG, time-slicing, MPS or HAMi.",
    "GpuNotResetAlone": "{model} may not be reset while other GPUs run jobs.",
    "GpuNotFound": "{gpu} is not among the GPUs that the exporter or the ResourceSlices list.",
    "NoGpuReadings": "No fresh readings from Prometheus say which pod has which GPU.",
    "GpuPodsUnreadable": "nodeward cannot read which pod has which GPU: {detail}.",
    "PodsNotPlaced": "No ResourceClaim or label of the exporter says which GPUs these pods have: "
    "{pods}.",
    "GpuPodsDoNotEnd": "The GPU's pods were evicted, and do not end.",
    # Tickets
    "TicketOpened": "Ticket opened.",
    "TicketReopened": "Ticket reopened.",
    "TicketReminder": "Reminder. {cause}",
    "TicketDone": "{by} closed ticket {ticket} as done.",
    "TicketDismissed": 'Ticket {ticket} was closed as "{resolution}", which does not release the '
    "node.",
    "TicketOpenAgain": "Ticket {ticket} is open again.",
    "TicketDoneButAborted": "The incident is aborted, so closing the ticket does not release the "
    "node.",
    "TicketClosedEarly": "The person who closed this ticket may not have seen this: {cause}",
    "TicketAbandoned": "{cause} nodeward no longer follows this ticket.",
    # For the owners of jobs
    "EvictedByDrain": "nodeward evicted the job's pods from node {node}. {cause}",
    "EvictionPlanned": "The job must leave node {node}. It may run there until {until}. After "
    "that, nodeward evicts its pods. {cause}",
    "CheckpointRequested": "The job must leave node {node}. Save a checkpoint before {until}. "
    "After that, nodeward evicts its pods. {cause}",
    "DrainedForFault": "The node has a fault: {faults}. The job did not cause this.",
    "DrainedForWork": "This is for planned work ({work}). The job did not cause this. {cause}",
    "ProviderStartsAt": "The cloud starts that work at {until}, even if the job still runs.",
    "NotNotified": "No message was sent: the namespace's annotation nodeward.dev/notify names no "
    "destination that it may use. Ask the cluster's operators for a name.",
    # Endings
    "NotesLeftOut": "{count} entries are left out here. The audit log has them.",
    "FaultPassed": "The fault cleared by itself, and nothing was done.",
    "ReportForgotten": "Its alert was not repeated for a day, so the report is dropped.",
    "FaultsDismissedBy": "{by} dismissed its faults{why}.",
    "NodeDeleted": "The node was deleted.",
    "NodeReplaced": "The node was replaced by another of the same name.",
    "AlreadyOver": "The incident is already over.",
    "Superseded": "A new incident has taken its place.",
    "DigestReplaced": "A newer digest has taken its place.",
    "Over": "This has ended.",
    # Alarms
    "AlarmRaised": "{title}. {cause}",
    "AlarmEnded": "Resolved: {title}.",
    "PausedAlarm": "{cause}",
    "BreakerAlarm": "{cause}. No new work starts until you use `nodeward resume {pool}`.{fleet}",
    "FacilityAlarm": "{cause}. They are cordoned, and neither drained nor ticketed one by one. "
    "`nodeward repaired --selector {group}` verifies and releases them, and "
    "`nodeward resume {pool}` handles each on its own.",
    "PartitionAlarm": "Check their network and their power. Their jobs may still run, so none is "
    "drained or power-cycled. `nodeward heal NODE --fault NodeNotReady` heals one anyway.",
    "NotCordonedAlarm": "They still take jobs.",
    "LongWaitAlarm": "Each line says what the node is waiting for.",
}

ANSWERS = {
    "Command": "{verb}{why}: {cause}",
    "NoIncident": "It has no open incident.",
    "IncidentOver": "That incident is over.",
    "AnotherCommandFirst": "{by} already sent another command: {command}.",
    "MaintenanceSet": "Its faults are ignored until {until}.",
    "MaintenanceEnded": "Maintenance is over.",
    "NotInMaintenance": "It was not in maintenance.",
    "EndMaintenanceFirst": "Nothing was done: {by} put the node in maintenance until {until}. "
    "`nodeward maintenance {node} --for 0s` ends that.",
    "TakeOutAccepted": "It will be cordoned and drained. Wait until `nodeward show {node}` says "
    "taken-out before you work on it. {cause}",
    "NotTakenOut": "It is not taken out. After a repair, run `nodeward repaired {node}`.",
    "RunbookUnderWay": "Nothing was done: an action has run, and its runbook is not finished. Try "
    "again when `nodeward show {node}` says verifying.",
    "NeverTakenOut": "The node was not taken out yet, so the take-out is cancelled. It continues "
    "as before.",
    "NoWindowInTheWay": "The node is not waiting for a maintenance window.",
    "GoNowAccepted": "It will not wait for a window. Budgets and approvals still apply. {cause}",
    "RolloutAccepted": "Started. `nodeward rollout status {name}` shows its progress.",
    "RolloutStopAccepted": "{cause}{finishing}",
    "RolloutUnchanged": "Nothing is changed: the rollout is {phase}.",
    "NoSuchRollout": 'There is no rollout "{name}".',
    "RolloutExists": "The rollout {name} is {phase}, and is not over on every node. Choose another "
    "name, or cancel it and wait for its nodes.",
    "TooManyRollouts": "{most} rollouts are open, which is the maximum. Cancel one first.",
    "RolloutSize": "A rollout takes from 1 to {most} nodes, and this one has {size}.",
    "CheckAccepted": "It will be cordoned and checked ({checks}) once no job holds its GPUs. "
    "`nodeward show {node}` has the result. {cause}",
    "CannotCheckNow": "It is out of service, in maintenance or has an incident. See "
    "`nodeward show {node}`.",
    "ChecksResumed": "The checks that were stopped run again.",
    "NoChecks": "The policy {pool} has no checks, and no verify.test.",
    "UnknownCheck": 'Its policy has no check "{detail}". It has: {checks}.',
    "ChecksNeedKubernetes": "Active checks need Kubernetes, so none runs in this cluster.",
    "AbortAccepted": "Aborted. Nothing more is done to it. {cause}",
    "FaultsDismissed": "Fault dismissed without a check. {cause}",
    "OnlyAdminDismisses": "Nothing was done: nodeward does not hold this node, so it cannot verify "
    "it. An admin can dismiss its faults with `nodeward release {node}`.",
    "ReleaseAccepted": "It will be released without verification. {cause}",
    "RepairAccepted": "It will be verified, and released if it passes. {cause}",
    "HealAccepted": "It will be handled as {fault}, within the pool's budgets. {cause}",
    "AlreadyHealing": "It is already being healed for {fault}.",
    "RetryAccepted": "The step that was stuck will be tried again. {cause}",
    "NothingStuck": "Nothing is stuck: it is {phase}. {cause}",
    "AnswerAccepted": "The {step} is {answer}. {cause}",
    "StaysCordoned": "It stays cordoned.",
    "StillTakesJobs": "The node still takes jobs.",
    "OthersCordonStays": "Somebody else has cordoned it too, and that cordon stays.",
    "NotYet": "No cordon, drain or reboot can start yet. {cause}",
    "PauseAccepted": "Paused. No new cordon, eviction or reboot starts. Verified nodes are still "
    "released.",
    "PauseLifted": "Resumed.",
    "PauseLiftedInPart": "That pause has ended, but some work is still stopped.",
    "BreakerReset": "The breaker is reset.",
    "NothingToResume": "No pool was paused, and no breaker had tripped.",
    "NotResumed": "Not resumed.",
    "MoreStops": "`nodeward status` lists {count} more.",
    "ResumeOutdated": "Not resumed: the pause or breaker state changed. Refresh and try again.",
    "ResumeStored": "The resume is stored, but the coordinator has not answered. Check "
    "`nodeward status`.",
    "AlreadyAnswered": "{by} has already answered.",
    "NoApprovalOpen": "It is not waiting for an approval.",
    "ApprovalOutdated": 'The request "{given}" is no longer open. The open one is "{id}".',
    "FormLacksName": 'Your name is missing: send {{"by": "..."}} with your name in it.',
    "FormLacksRequest": 'Add "request", with the ID that the current details show.',
    "CoordinatorTimedOut": "The coordinator did not answer. The command may have been applied: "
    "check `nodeward show {node}`.",
    "CommandNotApplied": "The command was not applied: {detail}",
}

# The headings of tickets, alarms and chat threads.
TITLES = {
    "CheckStopped": "The check {check} fails on many nodes, and is stopped until "
    "`nodeward resume {pool}`",
    "PrometheusUnreachable": "Prometheus does not answer",
    "RulesMissing": "the alert rules are not loaded",
    "RulesOutdated": "the alert rules are outdated",
    "NoHeartbeat": "no heartbeat from Alertmanager",
    "Detail": "{detail}",
    "NodeIncident": "{node}: {main_faults}",
    "NodeAsks": "{node} waits for an approval ({main_faults})",
    "NodeNeedsPerson": "{node} needs a person ({main_faults})",
    "NodeNeedsRepair": "{node} needs hardware work, and has no ticket ({main_faults})",
    "RolloutNeedsPerson": "The rollout {name} has stopped",
    "Rollout": "Rollout {name}",
    "ManyFaults": "Many faults at once in {cluster}",
    "PoolStopped": "{pool_or_all} {paused}",
    "PausedAlarm": "Pool {pool} is paused",
    "BreakerAlarm": "The breaker of pool {pool} tripped",
    "FacilityAlarm": "Facility: {faults} across {group}",
    "PartitionAlarm": "Several nodes are not Ready together in pool {pool}",
    "NotCordonedAlarm": "Faulty nodes {owner} cannot be cordoned",
    "LongWaitAlarm": "Nodes {owner} have waited for a long time",
}

SENTENCES = WAITS | EVENTS | ANSWERS
