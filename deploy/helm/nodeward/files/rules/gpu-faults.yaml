# Written by `make reference`. Do not edit.
groups:
- name: nodeward-readings
  rules:
  - alert: GPUNvlinkError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        rate(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL[3m]) * 60 > 1 and changes(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL[3m]) * 60 > 1 and changes(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY[3m]) * 60 > 1 and changes(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL[3m]) * 60 > 1 and changes(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS[3m]) * 60 > 1 and changes(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS[3m]) * 60 > 1 and changes(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS[3m]) > 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        rate(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL[3m]) * 60 > 30 and changes(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL[3m]) * 60 > 30 and changes(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY[3m]) * 60 > 30 and changes(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY[3m]) > 1
        or rate(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL[3m]) * 60 > 30 and changes(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL[3m]) - 2 * resets(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL[3m]) > 1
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
        label_replace(label_replace(rate(gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[3m]) * 60 > 30 and changes(gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[3m]) - 2 * resets(gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[3m]) > 1
        or rate(amd_gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[3m]) * 60 > 30 and changes(amd_gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[3m]) - 2 * resets(amd_gpu_ecc_correct_xgmi_wafl{gpu_partition_id=~"|0|NA"}[3m]) > 1, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
    labels:
      remediation: nodeward
    annotations:
      summary: an NVLink or XGMI link is failing
    for: 180s
  - alert: GPUPCIeError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        rate(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[3m]) * 60 > 31 and changes(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[3m]) - 2 * resets(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[3m]) > 1
        or rate(DCGM_FI_DEV_PCIE_REPLAY_TOTAL[3m]) * 60 > 31 and changes(DCGM_FI_DEV_PCIE_REPLAY_TOTAL[3m]) - 2 * resets(DCGM_FI_DEV_PCIE_REPLAY_TOTAL[3m]) > 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        label_replace(label_replace(rate(pcie_replay_count{gpu_partition_id=~"|0|NA"}[3m]) * 60 > 31 and changes(pcie_replay_count{gpu_partition_id=~"|0|NA"}[3m]) - 2 * resets(pcie_replay_count{gpu_partition_id=~"|0|NA"}[3m]) > 1
        or rate(amd_pcie_replay_count{gpu_partition_id=~"|0|NA"}[3m]) * 60 > 31 and changes(amd_pcie_replay_count{gpu_partition_id=~"|0|NA"}[3m]) - 2 * resets(amd_pcie_replay_count{gpu_partition_id=~"|0|NA"}[3m]) > 1, "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)")
      )
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU's PCIe link keeps replaying
    for: 180s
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
  - alert: GPUPowerError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        (DCGM_FI_DEV_CLOCKS_EVENT_REASONS <= 65535) % 256 >= 128
        or (DCGM_FI_DEV_CLOCK_THROTTLE_REASONS <= 65535) % 256 >= 128
      )
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU's power supply is failing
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
  - alert: GPUTempError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_GPU_TEMP > 90 <= 150
        or DCGM_FI_DEV_GPU_TEMP_CELSIUS > 90 <= 150
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        (DCGM_FI_DEV_CLOCKS_EVENT_REASONS <= 65535) % 128 >= 64
        or (DCGM_FI_DEV_CLOCK_THROTTLE_REASONS <= 65535) % 128 >= 64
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
        DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION == 1
        or DCGM_FI_DEV_GPU_RECOVERY_ACTION == 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION == 4
        or DCGM_FI_DEV_GPU_RECOVERY_ACTION == 4
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_EXP_GPU_HEALTH_STATUS{health_error_code=~"DCGM_FR_GPU_RECOVERY_RESET|DCGM_FR_GPU_RECOVERY_DRAIN_RESET"} == 20
      )
    labels:
      remediation: nodeward
    annotations:
      summary: the driver asks for a reset or a reboot
    for: 90s
  - alert: GPUPCIeDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (DCGM_FI_DEV_PCIE_LINK_WIDTH > 0 unless DCGM_FI_DEV_PCIE_LINK_WIDTH >= DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH)
        < on (cluster, node, kubernetes_node, Hostname, hostname, gpu, pci_bus_id, modelName) group_left () max by (cluster, node, kubernetes_node, Hostname, hostname, gpu, pci_bus_id, modelName) (nodeward:gpu:widest_pcie_link)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (DCGM_FI_DEV_GPU_UTIL == 0 unless on (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) ALERTS{alertname="GPUPCIeDegraded", alertstate="firing"})
    labels:
      remediation: nodeward
    annotations:
      summary: a GPU's PCIe link has lost lanes
    for: 90s
  - alert: GPUFabricError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_FABRIC_MANAGER_STATUS == 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_FABRIC_MANAGER_STATUS == 2
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_FABRIC_MANAGER_STATUS == 4
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS > 0 <= 2000000000
        or DCGM_FI_DEV_SXID_FATAL_ERROR > 0 <= 2000000000
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_IMEX_DAEMON_STATUS == 0
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_IMEX_DAEMON_STATUS == 1
      )
      or max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_IMEX_DAEMON_STATUS == 4
      )
    labels:
      remediation: nodeward
    annotations:
      summary: the GPUs cannot use their NVLink fabric
    for: 300s
  - alert: GPUNeedsReset
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (
        DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION == 2
        or DCGM_FI_DEV_GPU_RECOVERY_ACTION == 2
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
- name: nodeward-changes
  rules:
  - record: nodeward:gpu:now
    expr: |-
      label_replace(
      label_replace((group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) ({__name__=~"DCGM_FI_DEV_GPU_TEMP|DCGM_FI_DEV_GPU_TEMP_CELSIUS"}) or group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) (label_join(label_replace(label_replace(group by (cluster, node, kubernetes_node, Hostname, hostname, job, instance, gpu_id, card_model, serial_number) ({__name__=~"gpu_junction_temperature|amd_gpu_junction_temperature|gpu_edge_temperature|amd_gpu_edge_temperature", gpu_partition_id=~"|0|NA"}), "gpu", "$1", "gpu_id", "(.+)"), "modelName", "$1", "card_model", "(.+)"), "UUID", "/", "hostname", "serial_number"))) * time(), "source", "temperature", "", "")
      or ignoring (source) label_replace(group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) ({__name__=~"DCGM_FI_DEV_XID_ERRORS|DCGM_FI_DEV_XID_ERROR"}) * time(), "source", "gauge", "", "")
      or label_replace(count_values by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance) ("xid", {__name__=~"DCGM_FI_DEV_XID_ERRORS|DCGM_FI_DEV_XID_ERROR"} > 0) ^ 0, "source", "gauge", "", "")
      or label_replace(max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance, xid) (DCGM_EXP_XID_ERRORS_COUNT{xid!=""} > 0), "source", "DCGM_EXP_XID_ERRORS_COUNT", "", "")
      or label_replace(max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, job, instance, xid) (DCGM_EXP_XID_ERRORS_TOTAL{xid!=""} > 0), "source", "DCGM_EXP_XID_ERRORS_TOTAL", "", ""),
      "UUID", "$1", "uuid", "(.+)")
  - record: nodeward:gpu:recalled
    expr: |-
      ((nodeward:gpu:before offset 1h or on (UUID) nodeward:gpu:before offset 1d) unless on (UUID) nodeward:gpu:before)
      and on (UUID) nodeward:gpu:now{xid=""}
  - record: nodeward:gpu_xid:seen_at
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName, xid) (
        nodeward:gpu:now{xid!="", UUID!=""}
        unless nodeward:gpu:now{xid!="", UUID!=""} <= on (UUID, source, xid) group_left () max by (UUID, source, xid) ({__name__=~"nodeward:gpu:before|nodeward:gpu:recalled", xid!=""})
        and on (UUID) {__name__=~"nodeward:gpu:before|nodeward:gpu:recalled", xid=""}
        unless on (UUID, xid) (last_over_time(nodeward:gpu_xid:seen_at[1d]) and on (UUID) nodeward:gpu:recalled)
      ) * time()
      or last_over_time(nodeward:gpu_xid:seen_at[2m]) > time() - 600
  - record: nodeward:node_gpus:reporting
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname) (
        group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:gpu:now{source="temperature"})
        * on (instance, Hostname, hostname) group_left ()
        count by (instance, Hostname, hostname) (group by (instance, Hostname, hostname, gpu) (nodeward:gpu:now{source="temperature"}))
      )
  - record: nodeward:node_gpus:silent_seconds
    expr: |-
      label_replace(label_join(time() - max by (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:gpu:before{xid=""}), "host", " ", "node", "kubernetes_node", "Hostname", "hostname"), "host", "$1", "host", " *([^ ]*).*")
      unless on (host) label_replace(label_join(nodeward:node_gpus:reporting, "host", " ", "node", "kubernetes_node", "Hostname", "hostname"), "host", "$1", "host", " *([^ ]*).*")
  - record: nodeward:exporter:due_at
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, job, instance) (nodeward:gpu:now{source="temperature"}) * time() and on (job, instance) up
      or (nodeward:exporter:due_at and on (job, instance) up == 1 or nodeward:exporter:due_at * 0 + time() + 1800)
        and on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:node_gpus:silent_seconds
  - record: nodeward:node_gpus:expected
    expr: |-
      (nodeward:node_gpus:expected or ((nodeward:node_gpus:expected offset 1h or on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:node_gpus:expected offset 1d) unless on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:node_gpus:expected)) > nodeward:node_gpus:reporting
        and on (cluster, node, kubernetes_node, Hostname, hostname) (nodeward:gpu:now{xid=""} and on (UUID) {__name__=~"nodeward:gpu:before|nodeward:gpu:recalled", xid=""})
      or nodeward:node_gpus:reporting
      or nodeward:node_gpus:expected and on (cluster, node, kubernetes_node, Hostname, hostname) nodeward:node_gpus:silent_seconds
  - record: nodeward:node_gpus:short_since
    expr: |-
      nodeward:node_gpus:short_since and (nodeward:node_gpus:reporting < nodeward:node_gpus:expected)
      or (nodeward:node_gpus:reporting < nodeward:node_gpus:expected) * 0 + time()
  - record: nodeward:gpu:before
    expr: |-
      nodeward:gpu:now
      or nodeward:gpu:before and on (UUID) (nodeward:gpu:before{xid=""} > time() - 86400 unless on (UUID) nodeward:gpu:now{xid=""})
  - record: nodeward:gpu:widest_pcie_link
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, UUID, uuid, gpu, pci_bus_id, modelName) (DCGM_FI_DEV_PCIE_LINK_WIDTH <= 16
      or label_replace((nodeward:gpu:widest_pcie_link or ((nodeward:gpu:widest_pcie_link offset 1h or on (gpu, cluster, node, kubernetes_node, Hostname, hostname) nodeward:gpu:widest_pcie_link offset 1d) unless on (gpu, cluster, node, kubernetes_node, Hostname, hostname) nodeward:gpu:widest_pcie_link)) and on (gpu, cluster, node, kubernetes_node, Hostname, hostname) nodeward:gpu:before{xid=""}, "kept", "yes", "", ""))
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
        nodeward:exporter:due_at < time() unless on (job, instance) nodeward:gpu:now{source="temperature"}
        or (nodeward:exporter:due_at < time() or nodeward:node_gpus:silent_seconds > 1800)
        and on (cluster, node, kubernetes_node, Hostname, hostname) {__name__=~"DCGM_EXP_XID_ERRORS_COUNT|DCGM_EXP_GPU_HEALTH_STATUS", health_watch=~"|DRIVER"}
      )
      unless on (cluster, node, kubernetes_node, Hostname, hostname) {__name__=~"DCGM_FI_DEV_POWER_USAGE|DCGM_FI_DEV_BOARD_POWER_WATTS"}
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
  rules:
  - record: nodeward:host:model
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, product_name, product_uuid) (node_dmi_info)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, product_name, product_uuid) last_over_time(nodeward:host:model[3600s])
  - record: nodeward:host:replaced
    expr: count by (cluster, node, kubernetes_node, Hostname, hostname, instance) (group by (cluster, node, kubernetes_node, Hostname, hostname, instance, product_name, product_uuid) (last_over_time(nodeward:host:model[97200s]))) > 1
  - alert: NodeKernelFault
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, reason) (changes(problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"}[1800s]) - 2 * resets(problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"}[1800s]) >= 3
        and problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"} - min_over_time(problem_counter{reason=~".*[Ll]ock[Uu]p.*|KernelOops"}[1800s]) >= 3)
    for: 90s
    labels:
      remediation: nodeward
      reading: problem_counter
    annotations:
      summary: the kernel keeps reporting {{ $labels.reason }}
  - record: nodeward:filesystem:writable
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (node_filesystem_readonly{fstype=~"ext[234]|xfs|btrfs|f2fs", mountpoint!~".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?"}) == 0) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (node_filesystem_readonly{fstype=~"ext[234]|xfs|btrfs|f2fs", mountpoint!~".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?"} offset 90s) == 0) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (node_filesystem_readonly{fstype=~"ext[234]|xfs|btrfs|f2fs", mountpoint!~".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?"}) == 0) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (max_over_time(nodeward:filesystem:writable[3600s]))
  - alert: NodeFilesystemReadOnly
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (node_filesystem_readonly{fstype=~"ext[234]|xfs|btrfs|f2fs", mountpoint!~".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?"}) == 1
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, mountpoint) (max_over_time(nodeward:filesystem:writable[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_filesystem_readonly == 0
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_filesystem_readonly
    annotations:
      summary: '{{ $labels.mountpoint }} on {{ $labels.device }} was writable, and is read-only'
  - alert: NodeDiskFailing
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_critical_warning) >= 1 <= 63
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) smartctl_device_critical_warning == 2
    for: 90s
    labels:
      remediation: nodeward
      reading: smartctl_device_critical_warning
    annotations:
      summary: the NVMe disk {{ $labels.device }} has a critical warning
  - record: nodeward:disk:passed
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_smart_status) == 1) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_smart_status offset 90s) == 1) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_smart_status) == 1) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (max_over_time(nodeward:disk:passed[3600s]))
  - alert: NodeDiskFailing
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (smartctl_device_smart_status) == 0
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (max_over_time(nodeward:disk:passed[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) smartctl_device_critical_warning == 2
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: smartctl_device_smart_status
    annotations:
      summary: the disk {{ $labels.device }} fails its SMART check
  - alert: NodeDiskFailing
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"failed"}) >= 1 <= 1000
    for: 90s
    labels:
      remediation: nodeward
      reading: node_md_disks failed
    annotations:
      summary: the RAID array {{ $labels.device }} has a failed disk
  - record: nodeward:raid:complete
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"active"}) - max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks_required) == 0) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"active"} offset 90s) - max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks_required offset 90s) == 0) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"active"}) - max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks_required) == 0) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (max_over_time(nodeward:raid:complete[3600s]))
  - alert: NodeDiskFailing
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks{state=~"active"}) - max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (node_md_disks_required) >= -1000 <= -1
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device) (max_over_time(nodeward:raid:complete[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_md_state{state=~"recovering|resync"} == 1
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_md_disks active
    annotations:
      summary: the RAID array {{ $labels.device }} lacks a disk
  - record: nodeward:memory:uncorrectable_errors
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total) >= 0 <= 2000000000)
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total offset 90s) >= 0 <= 2000000000)
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total) >= 0 <= 2000000000)
        >= min by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (min_over_time(nodeward:memory:uncorrectable_errors[3600s]))
  - alert: NodeMemoryError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (node_edac_uncorrectable_errors_total) >= 0 <= 2000000000
      > on (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) min by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (min_over_time(nodeward:memory:uncorrectable_errors[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_edac_uncorrectable_errors_total
    annotations:
      summary: memory controller {{ $labels.controller }} had an uncorrectable error
  - alert: NodeMemoryError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, controller) (rate(node_edac_correctable_errors_total[180s]) * 60 > 100
        and changes(node_edac_correctable_errors_total[180s]) - 2 * resets(node_edac_correctable_errors_total[180s]) > 1)
    for: 90s
    labels:
      remediation: nodeward
      reading: node_edac_correctable_errors_total
    annotations:
      summary: memory controller {{ $labels.controller }} keeps correcting errors
  - record: nodeward:memory:machine_checks
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"}) >= 0 <= 2000000000)
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"} offset 90s) >= 0 <= 2000000000)
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"}) >= 0 <= 2000000000)
        >= min by (cluster, node, kubernetes_node, Hostname, hostname, instance) (min_over_time(nodeward:memory:machine_checks[3600s]))
  - alert: NodeMemoryError
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_interrupts_total{type=~"MCE"}) >= 0 <= 2000000000
      > on (cluster, node, kubernetes_node, Hostname, hostname, instance) min by (cluster, node, kubernetes_node, Hostname, hostname, instance) (min_over_time(nodeward:memory:machine_checks[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_interrupts_total MCE
    annotations:
      summary: a processor had a machine check
  - record: nodeward:fan_speed:nominal
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_fan_speed_state) >= 0 <= 1) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_fan_speed_state offset 90s) >= 0 <= 1) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_fan_speed_state) >= 0 <= 1) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (max_over_time(nodeward:fan_speed:nominal[3600s]))
  - alert: NodeFanFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_fan_speed_state) == 2
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (max_over_time(nodeward:fan_speed:nominal[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: ipmi_fan_speed_state
    annotations:
      summary: the BMC calls the fan sensor {{ $labels.name }} critical
  - record: nodeward:fan_sensor:nominal
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Fan"}) >= 0 <= 1) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Fan"} offset 90s) >= 0 <= 1) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Fan"}) >= 0 <= 1) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (max_over_time(nodeward:fan_sensor:nominal[3600s]))
  - alert: NodeFanFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Fan"}) == 2
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (max_over_time(nodeward:fan_sensor:nominal[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: ipmi_sensor_state Fan
    annotations:
      summary: the BMC calls the fan sensor {{ $labels.name }} critical
  - record: nodeward:fan:turning
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_fan_rpm) >= 100 <= 60000) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_fan_rpm offset 90s) >= 100 <= 60000) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_fan_rpm) >= 100 <= 60000) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (max_over_time(nodeward:fan:turning[3600s]))
  - alert: NodeFanFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_fan_rpm) == 0
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (max_over_time(nodeward:fan:turning[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip) node_hwmon_pwm == 0
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_hwmon_fan_rpm
    annotations:
      summary: '{{ $labels.sensor }} of {{ $labels.chip }} has stopped'
  - record: nodeward:power_supply:nominal
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Power Supply"}) >= 0 <= 1) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Power Supply"} offset 90s) >= 0 <= 1) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Power Supply"}) >= 0 <= 1) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (max_over_time(nodeward:power_supply:nominal[3600s]))
  - alert: NodePowerSupplyFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (ipmi_sensor_state{type=~"Power Supply"}) == 2
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, id, name) (max_over_time(nodeward:power_supply:nominal[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: ipmi_sensor_state
    annotations:
      summary: the BMC calls the power sensor {{ $labels.name }} critical
  - record: nodeward:power_supply:fed
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_in_volts) >= 85 <= 420) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_in_volts offset 90s) >= 85 <= 420) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_in_volts) >= 85 <= 420) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (max_over_time(nodeward:power_supply:fed[3600s]))
  - alert: NodePowerSupplyFailure
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (node_hwmon_in_volts) >= 0 <= 40
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) max by (cluster, node, kubernetes_node, Hostname, hostname, instance, chip, sensor) (max_over_time(nodeward:power_supply:fed[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_hwmon_in_volts
    annotations:
      summary: the power supply {{ $labels.chip }} has lost its input
- name: nodeward-rdma
  rules:
  - record: nodeward:rdma_port:rate
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000)
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second offset 90s) >= 100000000 <= 1000000000000)
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000)
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (max_over_time(nodeward:rdma_port:rate[3600s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id >= 0 <= 3
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
  - record: nodeward:rdma_port:best_rate
    expr: max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (max_over_time(nodeward:rdma_port:rate[90000s]))
  - record: nodeward:rdma_port:lost
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (max_over_time(nodeward:rdma_port:active[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id != 1
  - record: nodeward:rdma_port:ignored
    expr: |-
      group by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (
        nodeward:rdma_port:best_rate < 5000000000 or nodeward:rdma_port:best_rate * 2 < on (cluster, node, kubernetes_node, Hostname, hostname, instance) group_left () max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:best_rate)
        or node_infiniband_state_id == 1 unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:lost
      )
  - record: nodeward:rdma_port:active
    expr: |-
      (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_state_id) == 4) ^ 0
      == (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_state_id offset 90s) == 4) ^ 0
      unless (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_state_id) == 4) ^ 0
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (max_over_time(nodeward:rdma_port:active[3600s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
  - record: nodeward:node_rdma:active_ports
    expr: |-
      sum by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_state_id) == bool 4
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second < 5000000000 or node_infiniband_rate_bytes_per_second * 2 < on (cluster, node, kubernetes_node, Hostname, hostname, instance) group_left () max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:best_rate)))
      or group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_infiniband_state_id) * 0
  - record: nodeward:node_rdma:active_ports:saved
    expr: |-
      nodeward:node_rdma:active_ports
      == nodeward:node_rdma:active_ports offset 90s
      unless nodeward:node_rdma:active_ports
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:active_ports:saved[3600s]))
  - record: nodeward:node_rdma:rate
    expr: |-
      sum by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000 unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id >= 0 <= 3
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second < 5000000000 or node_infiniband_rate_bytes_per_second * 2 < on (cluster, node, kubernetes_node, Hostname, hostname, instance) group_left () max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:best_rate)))
      or group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (node_infiniband_rate_bytes_per_second) * 0
  - record: nodeward:node_rdma:rate:saved
    expr: |-
      nodeward:node_rdma:rate
      == nodeward:node_rdma:rate offset 90s
      unless nodeward:node_rdma:rate
        <= max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:rate:saved[3600s]))
  - record: nodeward:rdma_port:gone
    expr: |-
      nodeward:rdma_port:lost
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:active_ports < on (cluster, node, kubernetes_node, Hostname, hostname, instance) max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:active_ports:saved[90000s]))
  - alert: RDMALinkDown
    expr: |-
      nodeward:rdma_port:gone
      unless on (cluster) count by (cluster) (group by (cluster, node, kubernetes_node, Hostname, hostname, instance) (nodeward:rdma_port:gone))
        > clamp_min(count by (cluster) (nodeward:node_rdma:active_ports) / 20, 2)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: nodeward:rdma_port:gone
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} was active, and its device is gone
  - alert: RDMALinkDown
    expr: |-
      nodeward:rdma_port:lost
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:active_ports < on (cluster, node, kubernetes_node, Hostname, hostname, instance) max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:active_ports:saved[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:host:replaced
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_state_id
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} was active, and is down
  - alert: RDMALinkFlapping
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (changes(node_infiniband_link_downed_total[1800s]) - 2 * resets(node_infiniband_link_downed_total[1800s]) >= 3
        and node_infiniband_link_downed_total - min_over_time(node_infiniband_link_downed_total[1800s]) >= 3)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 2400
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_link_downed_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps going down
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (node_infiniband_rate_bytes_per_second) >= 100000000 <= 1000000000000 < on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:best_rate
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) node_infiniband_state_id >= 0 <= 3
      and on (cluster, node, kubernetes_node, Hostname, hostname, instance) nodeward:node_rdma:rate < on (cluster, node, kubernetes_node, Hostname, hostname, instance) max by (cluster, node, kubernetes_node, Hostname, hostname, instance) (max_over_time(nodeward:node_rdma:rate:saved[90000s]))
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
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
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (rate(node_infiniband_symbol_error_total[180s]) * 60 > 10
        and changes(node_infiniband_symbol_error_total[180s]) - 2 * resets(node_infiniband_symbol_error_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_symbol_error_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting symbol errors
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (rate(node_infiniband_port_errors_received_total[180s]) * 60 > 10
        and changes(node_infiniband_port_errors_received_total[180s]) - 2 * resets(node_infiniband_port_errors_received_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_port_errors_received_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting damaged packets
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (rate(node_infiniband_link_error_recovery_total[180s]) * 60 > 10
        and changes(node_infiniband_link_error_recovery_total[180s]) - 2 * resets(node_infiniband_link_error_recovery_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_link_error_recovery_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting link recoveries
  - alert: RDMALinkDegraded
    expr: |-
      max by (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) (rate(node_infiniband_local_link_integrity_errors_total[180s]) * 60 > 10
        and changes(node_infiniband_local_link_integrity_errors_total[180s]) - 2 * resets(node_infiniband_local_link_integrity_errors_total[180s]) > 1)
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device) node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance, device, port) nodeward:rdma_port:ignored
      unless on (cluster, node, kubernetes_node, Hostname, hostname, instance) abs(time() - node_boot_time_seconds) < 600
    for: 90s
    labels:
      remediation: nodeward
      reading: node_infiniband_local_link_integrity_errors_total
    annotations:
      summary: port {{ $labels.port }} of {{ $labels.device }} keeps counting link integrity errors
- name: nodeward-heartbeat
  rules:
  - alert: NodewardHeartbeat
    expr: group by (cluster) (up)
    labels:
      remediation: nodeward
      severity: none
      rules: r21bfedd4
    annotations:
      summary: It always fires, to show nodeward that alerts arrive.
