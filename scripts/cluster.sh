#!/usr/bin/env bash
# A Spark standalone master with two workers on loopback:  cluster.sh start|stop [FOLDER]
# FOLDER holds the logs and process ids. The master listens on PORT, and its page on PORT + 3.
set -euo pipefail
home=$(mkdir -p "${2:-.cluster}" && cd "${2:-.cluster}" && pwd)
port=${PORT:-27077}
master=spark://127.0.0.1:$port

launch() {
    # From their own folder and without PYTHONPATH, so that executors cannot import a checkout.
    (cd "$home" && exec env -u PYTHONPATH "$SPARK_HOME/bin/spark-class" \
        "org.apache.spark.deploy.$2" --host 127.0.0.1 "${@:3}") >"$home/$1.log" 2>&1 </dev/null &
    echo $! >>"$home/pids"
}

is_ready() {
    python3 - "$((port + 3))" 2>/dev/null <<'PYTHON'
import http.client, json, sys
page = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=5)
page.request("GET", "/json/")
sys.exit(json.load(page.getresponse())["aliveworkers"] != 2)
PYTHON
}

start() {
    if [[ -e $home/pids ]]; then
        echo "error: a cluster was started from $home. Stop it first." >&2
        exit 2
    fi
    SPARK_HOME=${SPARK_HOME:-$(python3 -c 'import pyspark; print(pyspark.__path__[0])')}
    export SPARK_HOME SPARK_LOCAL_IP=127.0.0.1 SPARK_MASTER_OPTS=-Dspark.master.rest.enabled=false
    launch master master.Master --port "$port" --webui-port $((port + 3))
    for n in 1 2; do
        launch "worker$n" worker.Worker --webui-port $((port + 3 + n)) --cores 1 --memory 2g \
            --work-dir "$home/work$n" "$master"
    done
    for _ in $(seq 90); do
        if is_ready; then
            echo "$master"
            return
        fi
        sleep 1
    done
    stop
    echo "error: the cluster did not start. See the logs in $home." >&2
    exit 1
}

stop() {
    [[ -e $home/pids ]] || return 0
    while read -r pid; do
        # After a reboot, the id may be another program's.
        if [[ $(ps -ww -o args= -p "$pid") == *spark* ]]; then kill "$pid"; fi
    done <"$home/pids"
    rm "$home/pids"
}

case ${1:-} in
start | stop) "$1" ;;
*) echo "usage: $0 start|stop [FOLDER]" >&2 && exit 2 ;;
esac
