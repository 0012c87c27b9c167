#!/usr/bin/env bash
# Runs test binaries as a Slurm job array, and merges what the shards report.
#
#     array.sh SHARDS REPORT_DIR BINARY...
#
# The binaries and the directory must be on a file system that the nodes share. `cargo-hwtest` must
# be on PATH. HWTEST_* variables reach the tasks, and SBATCH_* variables choose the nodes.
set -euo pipefail

shards=$1
mkdir -p "$2"
reports=$(realpath "$2")
shift 2

# A task's exit code is not needed: the report tells a failed shard from a dead one.
sbatch --wait --array="1-$shards" --output="$reports/shard-%a.log" /dev/stdin "$reports" "$@" <<'TASK' || true
#!/usr/bin/env bash
reports=$1
shift
for binary in "$@"; do
    "$binary" --shard auto --report-dir "$reports"
done
TASK

cargo-hwtest report "$reports"
