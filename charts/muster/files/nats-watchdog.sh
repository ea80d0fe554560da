#!/bin/sh
# Usage: nats-watchdog.sh STORE_FOLDER nats-server ARGUMENT...
#
# Becomes the NATS server, and stops it when its store is broken, so that whatever runs it starts it again.
# After one failed write NATS refuses a stream for good, or turns JetStream off, and it goes on writing to files that
# were deleted. No client can repair either. While the disk stays full a restart would not help, so it waits for room.

store=$1 server=$$ broken=
probe=$store/.watchdog
shift

has_room() {
    mkdir -p "$store/jetstream" && printf '%65536s' '' >"$probe" && true >"$probe"
} 2>/dev/null

# NATS deletes old blocks itself, but then closes them at once.
holds_deleted_block() {
    case $(ls -l "/proc/$server/fd" 2>/dev/null) in *'.blk (deleted)'*) return 0 ;; esac
    return 1
}

check_store() {
    trap 'broken="a write failed"' USR1
    suspect=
    while sleep 1; do
        if [ -z "$broken" ]; then
            [ -e "$probe" ] && [ -d "$store/jetstream" ] || broken='files were deleted'
            if holds_deleted_block; then broken=${broken:-$suspect} suspect='files were deleted'; else suspect=; fi
        fi
        if ! has_room; then
            [ "$broken" = 'it was full' ] || echo "nats-watchdog: cannot write to $store; waiting for room" >&2
            broken='it was full'
        elif [ "$broken" ]; then
            echo "nats-watchdog: stopping the server to reopen $store, since $broken" >&2
            kill "$server" && sleep 3 && kill -KILL "$server"
            return
        fi
    done
}

# A message is matched from its start, because a client can put words of its own further on.
follow_log() {
    check_store </dev/null &
    checker=$!
    while IFS= read -r line; do
        printf '%s\n' "$line" >&2
        case ${line#*] *] } in
        'Filestore ['*'] Critical write error'* | 'JetStream out of '*'will be DISABLED') kill -USR1 "$checker" ;;
        esac
    done
    kill "$checker" 2>/dev/null
}

has_room || broken='it was full at the start'
log=$(mktemp -u /dev/shm/nats-log.XXXXXX) && mkfifo -m 600 "$log" || exit
{ rm "$log"; follow_log; } <"$log" &
exec "$@" 2>"$log"
