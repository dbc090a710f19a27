# As in the embedded Temporal: these shorten the time between two steps of a workflow.
history.transferProcessorMaxPollRPS: [{value: 1000}]
system.enableActivityEagerExecution: [{value: true}]
# With the default of 1, `nodeward status` would crowd out a step's last check.
history.MaxBufferedQueryCount: [{value: 100}]
