#!/bin/sh
# Creates Temporal's two databases, or brings them up to this release's schema. Then nodeward's.
set -eu

for pair in temporal:temporal temporal_visibility:visibility; do
  tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db ${pair%:*}"
  $tool create
  $tool setup-schema -v 0.0
  $tool update-schema -d "/etc/temporal/schema/postgresql/v12/${pair#*:}/versioned"
done
temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db nodeward create
