# Written by `make reference`. Do not edit.
groups:
- name: nodeward-readings
  interval: 90s
  rules:
  - alert: GPUDoubleBitEccError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_ECC_DBE_VOL_TOTAL > 0 <= 2000000000
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace(gpu_ecc_uncorrect_total{gpu_partition_id=~"|0|NA"} > 0 <= 2000000000
        or amd_gpu_ecc_uncorrect_total{gpu_partition_id=~"|0|NA"} > 0 <= 2000000000, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
    labels:
      remediation: nodeward
    annotations:
      summary: GPU memory had an uncorrectable error
    for: 90s
  - alert: GPUPowerError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        (DCGM_FI_DEV_CLOCKS_EVENT_REASONS >= 128 <= 65535) % 256 >= 128
        or (DCGM_FI_DEV_CLOCK_THROTTLE_REASONS >= 128 <= 65535) % 256 >= 128
      )
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU's power supply is failing
    for: 90s
  - alert: GPUTempError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_GPU_TEMP > 90 <= 150
        or DCGM_FI_DEV_GPU_TEMP_CELSIUS > 90 <= 150
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        (DCGM_FI_DEV_CLOCKS_EVENT_REASONS >= 64 <= 65535) % 128 >= 64
        or (DCGM_FI_DEV_CLOCK_THROTTLE_REASONS >= 64 <= 65535) % 128 >= 64
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace(gpu_edge_temperature{gpu_partition_id=~"|0|NA"} > 90 <= 150
        or amd_gpu_edge_temperature{gpu_partition_id=~"|0|NA"} > 90 <= 150, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace((gpu_junction_temperature{gpu_partition_id=~"|0|NA"} > 100 <= 150
        or amd_gpu_junction_temperature{gpu_partition_id=~"|0|NA"} > 100 <= 150)
        unless on (cluster, node, kubernetes_node, Hostname, hostname, gpu_id) {__name__=~"gpu_edge_temperature|amd_gpu_edge_temperature"} > 0, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU is overheating
    for: 90s
  - alert: GPUNeedsReset
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION >= 1 <= 4 != 2 != 3
        or DCGM_FI_DEV_GPU_RECOVERY_ACTION >= 1 <= 4 != 2 != 3
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_EXP_GPU_HEALTH_STATUS{health_error_code=~"DCGM_FR_GPU_RECOVERY_RESET|DCGM_FR_GPU_RECOVERY_DRAIN_RESET"} == 20
      )
    labels:
      remediation: nodeward
    annotations:
      summary: the driver asks for a reset or a reboot
    for: 90s
  - alert: GPUNeedsReset
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION >= 2 <= 2
        or DCGM_FI_DEV_GPU_RECOVERY_ACTION >= 2 <= 2
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_EXP_GPU_HEALTH_STATUS{health_error_code=~"DCGM_FR_GPU_RECOVERY_REBOOT"} == 20
      )
    labels:
      remediation: nodeward
      recovery_action: reboot
    annotations:
      summary: the driver asks for a reboot
    for: 90s
- name: nodeward-wear
  interval: 2m
  rules:
  - alert: GPUPendingRetiredPages
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_ROW_REMAP_PENDING > 0 <= 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_RETIRED_PENDING > 0 <= 2000000000
        or DCGM_FI_DEV_PAGE_RETIRED_PENDING > 0 <= 2000000000
      )
    labels:
      remediation: nodeward
    annotations:
      summary: bad memory waits for a reset to be retired
    for: 90s
  - alert: GPUHighSingleBitEccError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_ECC_SBE_VOL_TOTAL > 20000000 <= 100000000000000
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace(gpu_ecc_correct_total{gpu_partition_id=~"|0|NA"} > 20000000 <= 100000000000000
        or amd_gpu_ecc_correct_total{gpu_partition_id=~"|0|NA"} > 20000000 <= 100000000000000, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
    labels:
      remediation: nodeward
    annotations:
      summary: GPU memory needs correcting far too often
    for: 90s
  - alert: GPUInfoROMCorrupted
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_INFOROM_CONFIG_VALID == 0
        or DCGM_FI_DEV_INFOROM_VALID == 0
      )
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU's InfoROM is corrupt
    for: 90s
  - alert: GPURemappingRowsError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_ROW_REMAP_FAILURE > 0 <= 1
        or DCGM_FI_DEV_ROW_REMAP_FAILED > 0 <= 1
      )
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU could not remap bad memory
    for: 90s
  - alert: GPUPCIeDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (DCGM_FI_DEV_PCIE_LINK_WIDTH < 16 > 0 unless DCGM_FI_DEV_PCIE_LINK_WIDTH >= DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH)
        < on (cluster, node, kubernetes_node, Hostname, hostname, gpu, pci_bus_id, modelName) group_left () max by (cluster, node, kubernetes_node, Hostname, hostname, gpu, pci_bus_id, modelName) (nodeward:gpu:widest_pcie_link)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (DCGM_FI_DEV_GPU_UTIL == 0 unless on (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) ALERTS{alertname="GPUPCIeDegraded", alertstate="firing"})
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU's PCIe link has lost lanes
    for: 180s
  - alert: GPUFabricError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_FABRIC_MANAGER_STATUS >= 1 <= 4 != 3
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS > 0 <= 2000000000
        or DCGM_FI_DEV_SXID_FATAL_ERROR > 0 <= 2000000000
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_IMEX_DAEMON_STATUS >= 0 <= 4 != 2 != 3
      )
    labels:
      remediation: nodeward
    annotations:
      summary: the GPUs cannot use their NVLink fabric
    for: 300s
- name: nodeward-rates
  interval: 3m
  rules:
  - alert: GPUNvlinkError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        delta(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL[180s]) > 3 and changes(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL[180s]) > 3 and changes(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY[180s]) > 3 and changes(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL[180s]) > 3 and changes(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS[180s]) > 3 and changes(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS[180s]) > 3 and changes(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS[180s]) > 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        delta(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL[180s]) > 90 and changes(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL[180s]) > 90 and changes(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY[180s]) > 90 and changes(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY[180s]) > 1
        or delta(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL[180s]) > 90 and changes(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL[180s]) > 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_EXP_GPU_HEALTH_STATUS{health_error_code=~"DCGM_FR_NVLINK_CRC_ERROR_THRESHOLD|DCGM_FR_NVLINK_SYMBOL_BER_THRESHOLD"} == 20
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        (DCGM_FI_DEV_NVLINK_COUNT_EFFECTIVE_BER >= 256 <= 4095) % 256 < 12
        or (DCGM_FI_DEV_NVLINK_EFFECTIVE_BER_RAW >= 256 <= 4095) % 256 < 12
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace(gpu_ecc_uncorrect_xgmi_wafl{gpu_partition_id=~"|0|NA"} > 0 <= 2000000000
        or amd_gpu_ecc_uncorrect_xgmi_wafl{gpu_partition_id=~"|0|NA"} > 0 <= 2000000000, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace(delta(gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[180s]) > 90 and changes(gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[180s]) > 1
        or delta(amd_gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[180s]) > 90 and changes(amd_gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[180s]) > 1, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
    labels:
      remediation: nodeward
    annotations:
      summary: an NVLink or XGMI link is failing
    for: 180s
  - alert: GPUPCIeError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        delta(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[180s]) > 93 and changes(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[180s]) > 1
        or delta(DCGM_FI_DEV_PCIE_REPLAY_TOTAL[180s]) > 93 and changes(DCGM_FI_DEV_PCIE_REPLAY_TOTAL[180s]) > 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace(delta(pcie_replay_count{gpu_partition_id=~"|0|NA"}[180s]) > 93 and changes(pcie_replay_count{gpu_partition_id=~"|0|NA"}[180s]) > 1
        or delta(amd_pcie_replay_count{gpu_partition_id=~"|0|NA"}[180s]) > 93 and changes(amd_pcie_replay_count{gpu_partition_id=~"|0|NA"}[180s]) > 1, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU's PCIe link keeps replaying
    for: 180s
- name: nodeward-lanes
  interval: 4m
  rules:
  - record: nodeward:gpu:widest_pcie_link
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (DCGM_FI_DEV_PCIE_LINK_WIDTH <= 16
      or label_replace((nodeward:gpu:widest_pcie_link or on (gpu, cluster, node, kubernetes_node, Hostname, hostname) nodeward:gpu:widest_pcie_link offset 1h or on (gpu, cluster, node, kubernetes_node, Hostname, hostname) nodeward:gpu:widest_pcie_link offset 1d) and on (gpu, cluster, node, kubernetes_node, Hostname, hostname) (nodeward:gpu:now{xid=""} or nodeward:gpu:left or DCGM_FI_DEV_PCIE_LINK_WIDTH), "kept", "yes", "", ""))
- name: nodeward-changes
  rules:
  - record: nodeward:gpu:now
    expr: |-
      label_replace(
      label_replace(count_values by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) ("xid", {__name__=~"DCGM_FI_DEV_XID_ERRORS|DCGM_FI_DEV_XID_ERROR", err_code!="0"} > 0) ^ 0, "source", "gauge", "", "")
      or label_replace(max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance, xid) (DCGM_EXP_XID_ERRORS_COUNT{xid!=""} > 0), "source", "DCGM_EXP_XID_ERRORS_COUNT", "", "")
      or label_replace(max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance, xid) (DCGM_EXP_XID_ERRORS_TOTAL{xid!=""} > 0), "source", "DCGM_EXP_XID_ERRORS_TOTAL", "", "")
      or (label_replace(group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) (label_join(label_replace(label_replace(group by (cluster, node, kubernetes_node, Hostname, hostname, job, instance, gpu_id, card_model, serial_number) ({__name__=~"gpu_junction_temperature|amd_gpu_junction_temperature|gpu_edge_temperature|amd_gpu_edge_temperature", gpu_partition_id=~"|0|NA"}), "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)"), "UUID", "/", "hostname", "serial_number")) * time(), "source", "temperature", "", "")
      or label_replace(group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) ({__name__=~"DCGM_FI_DEV_GPU_TEMP|DCGM_FI_DEV_GPU_TEMP_CELSIUS"}) * time(), "source", "temperature", "", "")
      or ignoring (source) label_replace(group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) ({__name__=~"DCGM_FI_DEV_XID_ERRORS|DCGM_FI_DEV_XID_ERROR"}) * time(), "source", "gauge", "", "")),
      "UUID", "$1", "uuid", "(.+)")
  - record: nodeward:gpu:arrived
    expr: nodeward:gpu:now unless on (UUID) nodeward:gpu:now{xid=""} offset 1ms unless on (UUID) nodeward:gpu:silent{xid=""} offset 1ms
  - record: nodeward:gpu:left
    expr: |-
      (nodeward:gpu:silent{xid=""} offset 1ms > time() - 86400 or on (UUID) nodeward:gpu:now{xid=""} offset 1ms)
      unless on (UUID) nodeward:gpu:now{xid=""}
  - record: nodeward:gpu:silent
    expr: |-
      nodeward:gpu:left
      or (nodeward:gpu:now{xid!=""} or (nodeward:gpu:now{xid!=""} offset 1ms or nodeward:gpu:silent{xid!=""} offset 1ms)) and on (UUID) nodeward:gpu:left
  - record: nodeward:gpu:recalled
    expr: max without () (({__name__=~"nodeward:gpu:now|nodeward:gpu:silent"} offset 1h or on (UUID) {__name__=~"nodeward:gpu:now|nodeward:gpu:silent"} offset 1d) and on (UUID) nodeward:gpu:arrived{xid=""})
  - record: nodeward:gpu_xid:seen_at
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, xid) (
        nodeward:gpu:now{xid!=""}
        unless nodeward:gpu:now{xid!=""} <= on (UUID, source, xid) group_left () max by (UUID, source, xid) ((nodeward:gpu:now{xid!=""} offset 1ms or nodeward:gpu:silent{xid!=""} offset 1ms) or nodeward:gpu:recalled{xid!=""})
        unless on (UUID) (nodeward:gpu:arrived unless on (UUID) nodeward:gpu:recalled{xid=""} or vector(0))
        unless on (UUID, xid) (last_over_time(nodeward:gpu_xid:seen_at[1d]) and on (UUID) nodeward:gpu:recalled)
      ) * time()
      or last_over_time(nodeward:gpu_xid:seen_at[2m]) > time() - 600
  - record: nodeward:exporter:gpus
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, job, instance) (nodeward:gpu:now{source="temperature"})
      * on (instance, Hostname, hostname) group_left ()
      count by (instance, Hostname, hostname) (group by (instance, Hostname, hostname, gpu) (nodeward:gpu:now{source="temperature"}))
  - record: nodeward:node_gpus:reporting
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:exporter:gpus)
  - record: nodeward:node_gpus:silent_seconds
    expr: |-
      label_replace(label_join(time() - max by (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:gpu:left or nodeward:gpu:now{source="gauge", xid=""}), "host", " ", "node", "kubernetes_node", "Hostname", "hostname"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?")
      unless on (host) label_replace(label_join(nodeward:node_gpus:reporting, "host", " ", "node", "kubernetes_node", "Hostname", "hostname"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?")
  - record: nodeward:exporter:due_at
    expr: |-
      nodeward:exporter:gpus * 0 + time() and on (job, instance) up
      or (nodeward:exporter:due_at and on (job, instance) up == 1 or nodeward:exporter:due_at * 0 + time() + 1800)
        and on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:node_gpus:silent_seconds
  - record: nodeward:node_gpus:expected
    expr: |-
      (nodeward:node_gpus:expected or nodeward:node_gpus:expected offset 1h or on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:node_gpus:expected offset 1d) > nodeward:node_gpus:reporting
        unless count by (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:gpu:arrived{source="temperature"} unless on (UUID) nodeward:gpu:recalled{xid=""}) >= nodeward:node_gpus:reporting
      or nodeward:node_gpus:reporting
      or nodeward:node_gpus:expected and on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:node_gpus:silent_seconds
  - record: nodeward:node_gpus:short_since
    expr: |-
      nodeward:node_gpus:short_since and (nodeward:node_gpus:reporting < nodeward:node_gpus:expected)
      or (nodeward:node_gpus:reporting < nodeward:node_gpus:expected) * 0 + time()
  - record: nodeward:node_gpus:blank_but_listed
    expr: nodeward:node_gpus:silent_seconds and on (cluster, node, kubernetes_node, Hostname, hostname) {__name__=~"DCGM_EXP_XID_ERRORS_COUNT|DCGM_EXP_GPU_HEALTH_STATUS", gpu="0", health_watch=~"|DRIVER"}
  - record: nodeward:node_gpus:blank
    expr: |-
      nodeward:node_gpus:blank_but_listed
      or nodeward:node_gpus:silent_seconds and on (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:exporter:due_at unless on (job, instance) nodeward:exporter:gpus and on (job, instance) up == 1)
  - record: nodeward:node_gpus:blank_together
    expr: |-
      nodeward:node_gpus:blank and on (cluster) (count by (cluster) (nodeward:node_gpus:blank) > 2 or count by (cluster) (nodeward:node_gpus:blank) == 2 unless count by (cluster) (nodeward:node_gpus:reporting))
      or nodeward:node_gpus:silent_seconds and nodeward:node_gpus:blank_together
  - alert: GPUDeviceLost
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid=~"79"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: a GPU fell off the bus
  - alert: GPUNvlinkError
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid=~"74|136|155"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: an NVLink or XGMI link is failing
  - alert: GPUXIDWarningError
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid=~"46|62|109|110|119|120|151|156|158"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: the driver reported an error that a reset clears
  - alert: GPUDoubleBitEccError
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid=~"48|95|140|171|172"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: GPU memory had an uncorrectable error
  - alert: GPUPowerError
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid=~"54"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: a GPU's power supply is failing
  - alert: GPURemappingRowsError
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid=~"64"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: a GPU could not remap bad memory
  - alert: GPUXIDFatalError
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid=~"61|122|123|142|143"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: the driver reported an error that needs the vendor
  - alert: GPUXid
    expr: count_values without () ("seen_at", floor(last_over_time(nodeward:gpu_xid:seen_at{xid!~"13|31|32|38|43|45|46|48|54|61|62|63|64|68|69|74|79|93|94|95|109|110|119|120|121|122|123|136|137|140|142|143|147|148|151|155|156|158|171|172"}[2m]) > time() - 600))
    labels:
      remediation: nodeward
      xid: '{{ $labels.xid }}'
    annotations:
      summary: the driver reported Xid {{ $labels.xid }}
  - alert: GPUDeviceLost
    expr: nodeward:node_gpus:reporting < nodeward:node_gpus:expected
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU has stopped reporting, and the others go on
    for: 90s
  - alert: GPUUnresponsive
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname) (
        nodeward:node_gpus:blank and on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:exporter:due_at < time()
        or nodeward:node_gpus:blank_but_listed > 1800
      )
      and on (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:node_gpus:silent_seconds + 600 > on (cluster, node, kubernetes_node, Hostname, hostname) group_left () time() - max by (cluster, node, kubernetes_node, Hostname, hostname) (last_over_time(nodeward:gpu_xid:seen_at{xid=~"46|48|54|61|62|64|74|79|95|109|110|119|120|122|123|136|140|142|143|151|155|156|158|171|172"}[1d]))
      or nodeward:node_gpus:silent_seconds and on (cluster, host) label_replace(label_join(kube_node_status_allocatable{resource=~"(nvidia|amd)_com_(gpu|mig|.*_nps).*"} < kube_node_status_capacity{resource=~"(nvidia|amd)_com_(gpu|mig|.*_nps).*"}, "host", " ", "node", "kubernetes_node", "Hostname", "hostname"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?"))
      unless on (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:node_gpus:blank_together or nodeward:node_gpus:silent_seconds and on (cluster, host) label_replace(label_join(node_systemd_unit_state{name=~"(nvidia-)?dcgm.service", state="failed"} == 1
      or kube_pod_info{pod=~"nvidia-dcgm-[a-z0-9]{5}"} and on (cluster, namespace, pod) kube_pod_container_status_ready{container="nvidia-dcgm-ctr"} == 0, "host", " ", "node", "kubernetes_node", "Hostname", "hostname", "instance"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?"))
      unless on (cluster, node, kubernetes_node, Hostname, hostname) {__name__=~"DCGM_FI_DEV_POWER_USAGE|DCGM_FI_DEV_BOARD_POWER_WATTS|DCGM_FI_DEV_GPU_UTIL|DCGM_FI_DEV_GPU_UTIL_RATIO|DCGM_FI_DEV_FB_USED|DCGM_FI_DEV_FB_USED_BYTES|DCGM_FI_DEV_SM_CLOCK|DCGM_FI_DEV_SM_CLOCK_HERTZ", gpu="0"}
    labels:
      remediation: nodeward
    annotations:
      summary: the GPUs have stopped answering
    for: 300s
  - alert: GPUMonitorBroken
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname) (
        nodeward:node_gpus:silent_seconds > 300
        unless ((nodeward:node_gpus:silent_seconds > 3600 or nodeward:node_gpus:silent_seconds and on (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:exporter:due_at unless on (job, instance) up))
        unless on (host) label_replace(kube_node_info or up{node!=""}, "host", "$1", "node", "(.+)"))
      )
    labels:
      remediation: nodeward
    annotations:
      summary: the node's GPU readings have stopped
- name: nodeward-hosts
  interval: 90s
  rules:
  - record: nodeward:host:model
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, product_name, product_uuid) (node_dmi_info)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, product_name, product_uuid) last_over_time(nodeward:host:model[3600s])
  - record: nodeward:host:replaced
    expr: count by (cluster, node, kubernetes_node, Hostname, hostname, instance) (group by (cluster, node, kubernetes_node, Hostname, hostname, instance, product_name, product_uuid) (last_over_time(nodeward:host:model[97200s]))) > 1
  - alert: NodeKernelFault
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, reason) (
        ((changes(problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"}[1800s]) >= 3) - 3) / 2 >= resets(problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"}[1800s])
        and (problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"} >= 3) - min_over_time(problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"}[1800s]) >= 3)
    for: 90s
    labels:
      remediation: nodeward
      reading: problem_counter
    annotations:
      summary: the kernel keeps reporting {{ $labels.reason }}
  - alert: NodeFilesystemReadOnly
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (node_filesystem_readonly{fstype=~"ext[234]|xfs|btrfs|f2fs", mountpoint!~".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+|.*/(pods/[^/]+/volume[^/]*|plugins/[^/]*([.]|csi)[^/]*)/.+|.*pvc-[0-9a-f]{8}-.*|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?", device!~"/dev/(rbd|nbd|drbd|longhorn/|pxd/).*"} == 1)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) last_over_time(nodeward:filesystem:writable[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_filesystem_readonly == 0
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_filesystem_readonly
    annotations:
      summary: '{{ $labels.mountpoint }} on {{ $labels.device }} was writable, and is read-only'
  - alert: NodeMemoryError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total > 0) <= 2000000000
      > on (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) min by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (min_over_time(nodeward:memory:uncorrectable_errors[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_edac_uncorrectable_errors_total
    annotations:
      summary: memory controller {{ $labels.controller }} had an uncorrectable error
  - alert: NodeMemoryError
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (delta(node_edac_correctable_errors_total[180s]) > 300 and changes(node_edac_correctable_errors_total[180s]) > 1)
    for: 180s
    labels:
      remediation: nodeward
      reading: node_edac_correctable_errors_total
    annotations:
      summary: memory controller {{ $labels.controller }} keeps correcting errors
  - alert: NodeMemoryError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"} > 0) <= 2000000000
      > on (cluster, node, kubernetes_node, Hostname, hostname, instance) min by (cluster, node, kubernetes_node, Hostname, hostname, instance) (min_over_time(nodeward:memory:machine_checks[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_interrupts_total MCE
    annotations:
      summary: a processor had a machine check
- name: nodeward-rdma
  interval: 90s
  rules:
  - record: nodeward:rdma_port:inactive
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_state_id != 4)
  - record: nodeward:rdma_port:slow
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) < on (cluster, node, kubernetes_node, Hostname, hostname, instance) group_left () clamp_min((nodeward:node_rdma:fastest or max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_infiniband_rate_bytes_per_second)) / 2, 5000000000)
  - record: nodeward:node_rdma:active_ports
    expr: |-
      sum by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_state_id) == bool 4
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"} unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:only_virtual)
      unless nodeward:rdma_port:slow)
      or group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:inactive or nodeward:rdma_port:slow or node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}) * 0
  - record: nodeward:node_rdma:active_ports:saved
    expr: |-
      nodeward:node_rdma:active_ports
      == nodeward:node_rdma:active_ports offset 90s
      unless nodeward:node_rdma:active_ports
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:active_ports:saved[3600s]))
  - record: nodeward:rdma_port:lost
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (max_over_time(nodeward:rdma_port:active[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id != 1
  - record: nodeward:rdma_port:gone
    expr: |-
      nodeward:rdma_port:lost
      unless nodeward:rdma_port:inactive
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:active_ports < on (cluster, node, kubernetes_node, Hostname, hostname, instance) max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:active_ports:saved[90000s]))
  - record: nodeward:node:pods
    expr: |-
      group by (cluster, node) (kube_pod_info{node!="", host_network!="true", created_by_kind!="DaemonSet", pod_ip=""}
      or kube_pod_info{node!="", host_network!="true", created_by_kind!="DaemonSet"} unless on (cluster, namespace, pod, pod_ip) kube_pod_info{node!="", host_network!="true", created_by_kind!="DaemonSet"} offset 10m
      or kube_pod_container_resource_requests{node!="", resource!~"cpu|memory|.*storage|hugepages.*|attachable.*"} unless on (cluster, namespace, pod, pod_ip) kube_pod_container_resource_requests{node!="", resource!~"cpu|memory|.*storage|hugepages.*|attachable.*"} offset 10m) * 2
      or group by (cluster, node) (kube_pod_info{node!="", host_network!="true", created_by_kind!="DaemonSet"} or kube_pod_container_resource_requests{node!="", resource!~"cpu|memory|.*storage|hugepages.*|attachable.*"})
      or group by (cluster, node) (kube_pod_info{node!="", host_network="true"}) * 0
  - record: nodeward:host:pods
    expr: |-
      max by (cluster, host) (label_replace(nodeward:node:pods, "host", "$1", "node", "(.+)")
      or label_replace(group by (cluster, node, internal_ip) (kube_node_info) * on (cluster, node) group_left () nodeward:node:pods, "host", "$1", "internal_ip", "(.+)"))
  - record: nodeward:rdma_port:lent
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (label_replace(label_join(nodeward:rdma_port:gone, "host", " ", "node", "kubernetes_node", "Hostname", "hostname", "instance"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?") and on (cluster, host) nodeward:host:pods == 2
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:gone offset 2m
      or label_replace(label_join(nodeward:rdma_port:gone, "host", " ", "node", "kubernetes_node", "Hostname", "hostname", "instance"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?") and on (cluster, host) nodeward:host:pods > 0 and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) last_over_time(nodeward:rdma_port:lent[3600s])
      or label_replace(label_join(nodeward:rdma_port:gone, "host", " ", "node", "kubernetes_node", "Hostname", "hostname", "instance"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?") unless on (cluster, host) nodeward:host:pods
      or nodeward:rdma_port:inactive == 1 and nodeward:rdma_port:lost unless nodeward:rdma_port:lost offset 1ms and on (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_network_info{adminstate="down"} unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_network_info{adminstate="down"} offset 2m and on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:active_ports offset 2m)
      or nodeward:rdma_port:inactive == 1 and last_over_time(nodeward:rdma_port:lent[3600s]))
  - alert: RDMALinkDown
    expr: |-
      nodeward:rdma_port:lost and nodeward:rdma_port:inactive
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:active_ports < on (cluster, node, kubernetes_node, Hostname, hostname, instance) max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:active_ports:saved[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"} unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:only_virtual)
      unless nodeward:rdma_port:lent
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_state_id
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} was active, and is down
  - alert: RDMALinkDown
    expr: |-
      nodeward:rdma_port:gone
      unless on (cluster) count by (cluster) (group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:gone))
        > clamp_min(count by (cluster) (nodeward:node_rdma:active_ports) / 20, 2)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) last_over_time(nodeward:node_rdma:only_virtual[3600s])
      unless nodeward:rdma_port:lent
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: nodeward:rdma_port:gone
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} was active, and its device is gone
  - alert: RDMADeviceMissing
    expr: |-
      nodeward:rdma_port:gone
      unless on (cluster) count by (cluster) (group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:gone))
        > clamp_min(count by (cluster) (nodeward:node_rdma:active_ports) / 20, 2)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) last_over_time(nodeward:node_rdma:only_virtual[3600s])
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (label_replace(label_join(nodeward:rdma_port:gone, "host", " ", "node", "kubernetes_node", "Hostname", "hostname", "instance"), "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?") unless on (cluster, host) nodeward:host:pods)
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} was active, and its device is gone. Without kube-state-metrics, nothing shows that no pod has it
- name: nodeward-parts
  interval: 2m
  rules:
  - record: nodeward:node_rdma:rate
    expr: |-
      sum by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000 unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:inactive <= 3
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"} unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:only_virtual)
      unless nodeward:rdma_port:slow)
      or group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:inactive or nodeward:rdma_port:slow or node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}) * 0
  - record: nodeward:node_rdma:rate:saved
    expr: |-
      nodeward:node_rdma:rate
      == nodeward:node_rdma:rate offset 90s
      unless nodeward:node_rdma:rate
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:rate:saved[3600s]))
  - alert: NodeDiskFailing
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_critical_warning >= 1 <= 63)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) smartctl_device_critical_warning == 2
    for: 90s
    labels:
      remediation: nodeward
      reading: smartctl_device_critical_warning
    annotations:
      summary: the NVMe disk {{ $labels.device }} has a critical warning
  - alert: NodeDiskFailing
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_smart_status == 0)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) last_over_time(nodeward:disk:passed[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) smartctl_device_critical_warning == 2
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: smartctl_device_smart_status
    annotations:
      summary: the disk {{ $labels.device }} fails its SMART check
  - alert: NodeDiskFailing
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"failed"} >= 1 <= 1000)
    for: 90s
    labels:
      remediation: nodeward
      reading: node_md_disks failed
    annotations:
      summary: the RAID array {{ $labels.device }} has a failed disk
  - alert: NodeDiskFailing
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"active"}) - max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks_required) >= -1000 <= -1)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) last_over_time(nodeward:raid:complete[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_md_state{state=~"recovering|resync"} == 1
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_md_disks active
    annotations:
      summary: the RAID array {{ $labels.device }} lacks a disk
  - alert: NodeFanFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_fan_speed_state == 2)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) last_over_time(nodeward:fan_speed:nominal[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: ipmi_fan_speed_state
    annotations:
      summary: the BMC calls the fan sensor {{ $labels.name }} critical
  - alert: NodeFanFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Fan"} == 2)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) last_over_time(nodeward:fan_sensor:nominal[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: ipmi_sensor_state Fan
    annotations:
      summary: the BMC calls the fan sensor {{ $labels.name }} critical
  - alert: NodeFanFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_fan_rpm == 0)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) last_over_time(nodeward:fan:turning[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip) node_hwmon_pwm == 0
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_hwmon_fan_rpm
    annotations:
      summary: '{{ $labels.sensor }} of {{ $labels.chip }} has stopped'
  - alert: NodePowerSupplyFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Power Supply"} == 2)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) last_over_time(nodeward:power_supply:nominal[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: ipmi_sensor_state
    annotations:
      summary: the BMC calls the power sensor {{ $labels.name }} critical
  - alert: NodePowerSupplyFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_in_volts >= 0 <= 40)
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) last_over_time(nodeward:power_supply:fed[90000s])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_hwmon_in_volts
    annotations:
      summary: the power supply {{ $labels.chip }} has lost its input
  - alert: RDMALinkFlapping
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (
        ((changes(node_infiniband_link_downed_total[1800s]) >= 3) - 3) / 2 >= resets(node_infiniband_link_downed_total[1800s])
        and (node_infiniband_link_downed_total >= 3) - min_over_time(node_infiniband_link_downed_total[1800s]) >= 3)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless (nodeward:rdma_port:inactive == 1 unless nodeward:rdma_port:lost)
      unless last_over_time(nodeward:rdma_port:lent[1800s])
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 2400
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_link_downed_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps going down
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000 < nodeward:rdma_port:best_rate
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:inactive <= 3
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:rate < on (cluster, node, kubernetes_node, Hostname, hostname, instance) max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:rate:saved[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless (nodeward:rdma_port:inactive == 1 unless nodeward:rdma_port:lost)
      unless last_over_time(nodeward:rdma_port:lent[1800s])
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_rate_bytes_per_second
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} is slower than it was
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (delta(node_infiniband_symbol_error_total[180s]) > 30 and changes(node_infiniband_symbol_error_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless (nodeward:rdma_port:inactive == 1 unless nodeward:rdma_port:lost)
      unless last_over_time(nodeward:rdma_port:lent[1800s])
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 180s
    labels:
      remediation: nodeward
      reading: node_infiniband_symbol_error_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting symbol errors
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (delta(node_infiniband_port_errors_received_total[180s]) > 30 and changes(node_infiniband_port_errors_received_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless (nodeward:rdma_port:inactive == 1 unless nodeward:rdma_port:lost)
      unless last_over_time(nodeward:rdma_port:lent[1800s])
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 180s
    labels:
      remediation: nodeward
      reading: node_infiniband_port_errors_received_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting damaged packets
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (delta(node_infiniband_link_error_recovery_total[180s]) > 30 and changes(node_infiniband_link_error_recovery_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless (nodeward:rdma_port:inactive == 1 unless nodeward:rdma_port:lost)
      unless last_over_time(nodeward:rdma_port:lent[1800s])
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 180s
    labels:
      remediation: nodeward
      reading: node_infiniband_link_error_recovery_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting link recoveries
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (delta(node_infiniband_local_link_integrity_errors_total[180s]) > 30 and changes(node_infiniband_local_link_integrity_errors_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless (nodeward:rdma_port:inactive == 1 unless nodeward:rdma_port:lost)
      unless last_over_time(nodeward:rdma_port:lent[1800s])
      unless last_over_time(nodeward:rdma_port:management[1h])
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 180s
    labels:
      remediation: nodeward
      reading: node_infiniband_local_link_integrity_errors_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting link integrity errors
- name: nodeward-memories
  interval: 4m
  rules:
  - record: nodeward:node_rdma:only_virtual
    expr: group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}) unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) node_infiniband_info{hca_type!~"MT(4100|411[468]|412[0246]|41683)"}
  - record: nodeward:rdma_port:rate
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000)
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second offset 90s) >= 100000000 <= 1000000000000)
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000)
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (max_over_time(nodeward:rdma_port:rate[3600s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:inactive <= 3
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"} unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:only_virtual)
  - record: nodeward:rdma_port:best_rate
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (max_over_time(nodeward:rdma_port:rate[90000s]))
  - record: nodeward:node_rdma:fastest
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:best_rate)
  - record: nodeward:rdma_port:management
    expr: nodeward:rdma_port:best_rate < on (cluster, node, kubernetes_node, Hostname, hostname, instance) group_left () clamp_min(nodeward:node_rdma:fastest / 2, 5000000000)
  - record: nodeward:rdma_port:active
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_state_id == 4
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) last_over_time(nodeward:rdma_port:active[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id offset 90s == 4)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"} unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:only_virtual)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:management
  - record: nodeward:filesystem:writable
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (node_filesystem_readonly{fstype=~"ext[234]|xfs|btrfs|f2fs", mountpoint!~".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+|.*/(pods/[^/]+/volume[^/]*|plugins/[^/]*([.]|csi)[^/]*)/.+|.*pvc-[0-9a-f]{8}-.*|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?", device!~"/dev/(rbd|nbd|drbd|longhorn/|pxd/).*"} == 0
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) last_over_time(nodeward:filesystem:writable[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) node_filesystem_readonly{fstype=~"ext[234]|xfs|btrfs|f2fs", mountpoint!~".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+|.*/(pods/[^/]+/volume[^/]*|plugins/[^/]*([.]|csi)[^/]*)/.+|.*pvc-[0-9a-f]{8}-.*|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?", device!~"/dev/(rbd|nbd|drbd|longhorn/|pxd/).*"} offset 90s == 0)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_filesystem_readonly{mountpoint=~".*/(pods/[^/]+/volumes/kubernetes[.]io~csi|plugins/kubernetes[.]io)/.+"} unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (last_over_time(nodeward:filesystem:writable[90000s]) or node_filesystem_readonly{mountpoint="/"}))
  - record: nodeward:disk:passed
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_smart_status == 1
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) last_over_time(nodeward:disk:passed[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) smartctl_device_smart_status offset 90s == 1)
  - record: nodeward:raid:complete
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"active"}) - max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks_required) == 0
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) last_over_time(nodeward:raid:complete[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"active"} offset 90s) - max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks_required offset 90s) == 0)
  - record: nodeward:memory:uncorrectable_errors
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total) >= 0 <= 2000000000)
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total offset 90s) >= 0 <= 2000000000)
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total) >= 0 <= 2000000000)
        >= min by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (min_over_time(nodeward:memory:uncorrectable_errors[3600s]))
  - record: nodeward:memory:machine_checks
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"}) >= 0 <= 2000000000)
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"} offset 90s) >= 0 <= 2000000000)
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"}) >= 0 <= 2000000000)
        >= min by (cluster, node, kubernetes_node, Hostname, hostname, instance) (min_over_time(nodeward:memory:machine_checks[3600s]))
  - record: nodeward:fan_speed:nominal
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_fan_speed_state >= 0 <= 1
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) last_over_time(nodeward:fan_speed:nominal[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) ipmi_fan_speed_state offset 90s >= 0 <= 1)
  - record: nodeward:fan_sensor:nominal
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Fan"} >= 0 <= 1
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) last_over_time(nodeward:fan_sensor:nominal[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) ipmi_sensor_state{type=~"Fan"} offset 90s >= 0 <= 1)
  - record: nodeward:fan:turning
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_fan_rpm >= 100 <= 60000
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) last_over_time(nodeward:fan:turning[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) node_hwmon_fan_rpm offset 90s >= 100 <= 60000)
  - record: nodeward:power_supply:nominal
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Power Supply"} >= 0 <= 1
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) last_over_time(nodeward:power_supply:nominal[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) ipmi_sensor_state{type=~"Power Supply"} offset 90s >= 0 <= 1)
  - record: nodeward:power_supply:fed
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_in_volts >= 85 <= 420
        unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) last_over_time(nodeward:power_supply:fed[3600s])
        and on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) node_hwmon_in_volts offset 90s >= 85 <= 420)
- name: nodeward-heartbeat
  rules:
  - alert: NodewardHeartbeat
    expr: group by (cluster) (up)
    labels:
      remediation: nodeward
      severity: none
      rules: r5eaeb63d
    annotations:
      summary: It always fires, to show nodeward that alerts arrive.
