#!/usr/bin/env bash
# Writes 100,000 records, loses their leader midway, and reads each back once and in order.
set -euo pipefail

kcat() {
    command kcat -b "$KAFKA_BOOTSTRAP_SERVERS" -t bulk "$@"
}

# The kill comes when some records are stored and others are on their way.
numbers() {
    seq 0 59999
    until [ "$(kcat -C -p 0 -o -1 -e -q 2>/dev/null | tail -n 1)" -ge 40000 ] 2>/dev/null; do
        sleep 0.1
    done
    leader=$(kcat -L | sed -n 's/.*partition 0, leader \([0-9]*\),.*/\1/p')
    seq 60000 79999
    "$MOOTLOG" ctl kill "$leader" >&2
    seq 80000 99999
}

numbers | kcat -P -p 0 -X acks=all -X enable.idempotence=true -X batch.num.messages=100
kcat -C -p 0 -o beginning -e -q | cmp - <(seq 0 99999)
