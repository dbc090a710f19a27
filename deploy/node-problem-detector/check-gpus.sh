#!/bin/sh
# Asks nvidia-smi about one fault type, as a plugin of node-problem-detector:
#   check-gpus.sh GPUTempError
# Exits with 0 if no GPU shows the fault, 1 if one does in two runs in a row, and otherwise 2.

host=${HOST_ROOT:-/host}
state=${STATE_DIR:-/state}
patience=${SMI_TIMEOUT:-20}
answer=$state/answer
suspected=$state/suspected-$1
# What a hang means. To all checks but one, it only hides the reading.
hung="say 2"
doubt=

# A shell's own errors exit with 1 too, and must not be taken for a fault.
verdict=2
trap 'exit $verdict' EXIT

say() {
    verdict=$1
    printf '%.160s\n' "$2"
    exit
}

# One reading may be wrong, so the next run must agree.
found() {
    if [ -e "$suspected" ]; then say 1 "$1"; fi
    touch "$suspected"
    say 2 "The next check must confirm this: $1"
}

find_smi() {
    for root in "$host/run/nvidia/driver" "$host"; do
        for smi in /usr/bin/nvidia-smi /usr/local/bin/nvidia-smi; do
            # A link resolves only inside its own root.
            if [ -x "$root$smi" ] || [ -L "$root$smi" ]; then return; fi
        done
    done
    say 2 "nvidia-smi is neither on the host nor under /run/nvidia/driver"
}

ask() {
    # Into a file: a process that is stuck in the driver survives KILL, and would hold a pipe open.
    timeout -s KILL "$patience" chroot "$root" "$smi" "$@" >"$answer" 2>&1 </dev/null
    status=$?
    case $status in
    0 | 3 | 14) ;; # 3 is "not supported", and 14 a corrupt InfoROM, which hides no reading.
    124 | 137) $hung "nvidia-smi gave no answer within $patience seconds" ;;
    *) doubt="nvidia-smi exited with $status: $(grep -m 1 . "$answer")" ;;
    esac
    rm -f "$state/suspected-GPUUnresponsive"
    if grep -q '^Unable to determine the device handle' "$answer"; then
        doubt=$(grep -m 1 '^Unable to determine the device handle' "$answer")
    fi
}

# judge TEST WORDS [MOST]: reads lines of "UUID, value", and reports the first GPU that meets the test.
# A value above MOST is a failed read.
judge() {
    seen=
    while IFS=', ' read -r gpu value; do
        case $gpu in GPU-*) seen=yes ;; *) continue ;; esac
        case $value in
        *N/A* | *"Not Supported"*) continue ;;
        Yes) value=1 ;;
        No) value=0 ;;
        esac
        if ! printf '%s\n' "$value" | grep -Eqx '0|-?[1-9][0-9]*|0x[0-9A-Fa-f]+'; then
            doubt="$gpu gives no reading: $value"
            continue
        fi
        # shellcheck disable=SC2004
        if [ $(($value)) -gt "${3:-100000000000000}" ]; then
            doubt="$gpu gives an impossible reading: $value"
            continue
        fi
        sum="$value $1"
        # shellcheck disable=SC2004 # dash evaluates only an expression that is spelled out.
        if [ $(($sum)) -ne 0 ]; then found "$gpu $2"; fi
    done
    if [ -z "$seen$doubt" ] && [ "$status" -ne 3 ]; then doubt="nvidia-smi lists no GPU"; fi
}

# check FIELD TEST WORDS [MOST]
check() {
    case $1 in
    remapped_rows.*) ask "--query-remapped-rows=gpu_uuid,$1" --format=csv,noheader ;;
    *) ask "--query-gpu=uuid,$1" --format=csv,noheader ;;
    esac
    judge "$2" "$3" "$4" <"$answer"
}

check_lost() {
    ask -L
    # A GPU that is gone no longer tells its UUID, so the line names its PCI address.
    lost=$(grep -E -m 1 '^Unable to determine the device handle.*(is lost|Unknown Error)' "$answer")
    if [ -n "$lost" ]; then found "$lost"; fi
    if [ "$status" -eq 15 ]; then found "nvidia-smi says that a GPU has fallen off the bus"; fi
    if [ -z "$doubt" ] && ! grep -q 'UUID: GPU-' "$answer"; then doubt="nvidia-smi lists no GPU"; fi
}

check_inforom() {
    ask
    address=$(sed -n 's/^WARNING: infoROM is corrupted at gpu \([0-9A-Fa-f:.]*\).*/\1/p' "$answer")
    if [ -z "$address" ] && [ "$status" -ne 14 ]; then return; fi
    ask --query-gpu=uuid,pci.bus_id --format=csv,noheader
    gpu=$(grep ^GPU- "$answer" | grep -iF -m 1 "${address:-no address}" | cut -d , -f 1)
    found "${gpu:-A GPU} has a corrupt InfoROM"
}

# The GPU is named as the kernel log names it, so that both are seen to mean the same one.
check_recovery() {
    ask -q
    asked=$(awk '
        /^GPU [0-9A-Fa-f]+:/ { gpu = tolower(substr($2, length($2) - 11, 10)) }
        /^ +GPU Recovery Action +: .*Reboot/ && !reboot { reboot = gpu " needs a reboot of the node" }
        /^ +(GPU Recovery Action +: .*Reset|Reset Required +: Yes)|GPU requires reset/ && !reset {
            reset = (gpu ? gpu : "A GPU") " needs a reset"
        }
        END { print reboot ? reboot : reset }' "$answer")
    if [ -n "$asked" ]; then found "$asked"; fi
}

# The rise since the last run. A link's width is no test, since many healthy cards sit in x8 slots.
check_replays() {
    ask -q
    touch "$state/replays"
    awk -F ' +: ' -v now="$(date +%s)" -v last="$state/replays" '
        BEGIN {
            while ((getline line < last) > 0) {
                split(line, f, " "); at[f[1]] = f[2]; was[f[1]] = f[3]
            }
            close(last)
        }
        /^ +GPU UUID +:/ { gpu = $2 }
        /^ +Replays Since Reset +:/ {
            if ($2 !~ /^[0-9]+$/) { print gpu ", " $2; next }
            rise = (gpu in was) ? $2 - was[gpu] : 0
            minutes = (now - at[gpu]) / 60
            printf "%s, %.0f\n", gpu, (rise > 0 ? rise / (minutes > 1 ? minutes : 1) : 0)
            print gpu, now, $2 > last
        }' "$answer" >"$state/rates"
    judge '> 31' "replays PCIe packets over 31 times a minute" <"$state/rates"
}

# The detector writes False for a check that has not run yet. This rule comes last.
if [ "$1" = GPUChecksDone ]; then say 1 "Every check has run"; fi

[ -w "$state" ] || say 2 "$state is not writable"
# nvidia-smi inherits the lock, so those that hang do not pile up.
exec 9>"$state/lock"
if [ "$1" = GPUUnresponsive ]; then
    # Without persistence mode a healthy driver can be slow, so this check waits far longer.
    hung=found patience=${HANG_TIMEOUT:-60}
    timeout "$patience" flock 9
else
    flock -n 9
fi || $hung "an earlier nvidia-smi still hangs"
find_smi

case $1 in
GPUUnresponsive) ask -L ;;
GPUDeviceLost) check_lost ;;
GPURecoveryPending) check_recovery ;;
GPUInfoROMCorrupted) check_inforom ;;
GPUPCIeError) check_replays ;;
GPUDoubleBitEccError)
    check ecc.errors.uncorrected.volatile.total '> 0' "had an uncorrectable memory error"
    ;;
GPUHighSingleBitEccError)
    check ecc.errors.corrected.volatile.total '> 20000000' "had over 20 million corrected errors"
    ;;
GPUPendingRetiredPages)
    check remapped_rows.pending '> 0' "has a row that waits to be remapped"
    check retired_pages.pending '> 0' "has a page that waits to be retired"
    ;;
GPURemappingRowsError)
    check remapped_rows.failure '> 0' "could not remap a row"
    ;;
GPUPowerError)
    check clocks_event_reasons.active '& 128' "is slowed by the power brake" 65535
    ;;
GPUTempError)
    check temperature.gpu '> 90' "is above 90 C" 150
    check clocks_event_reasons.active '& 64' "is slowed by its hardware, for heat" 65535
    ;;
*) say 2 "there is no check for \"$1\"" ;;
esac

if [ -n "$doubt" ]; then say 2 "$doubt"; fi
rm -f "$suspected"
say 0 "No GPU shows $1"
