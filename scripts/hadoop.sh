#!/usr/bin/env bash
# HDFS and YARN on loopback, and Spark's connectors, from Maven Central, for tests and trials.
#
#   scripts/hadoop.sh start [FOLDER]     start them; then `source FOLDER/env` and use spark-submit
#   scripts/hadoop.sh stop [FOLDER]
#   scripts/hadoop.sh jars s3a|delta|iceberg     fetch a connector, and print its jars for --jars
#
# The versions follow the PySpark of `python3`. FOLDER holds the data and the logs. The daemons take
# PORT to PORT+9, and CONTAINER_PATH is where YARN's containers find their Python, by default your
# PATH. The daemons check nobody's identity: until you stop them, any user of this machine can run
# code as you.
set -euo pipefail
cache=${SESSREC_HADOOP_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/sessrec/hadoop}
port=${PORT:-28020}
spark_home=$(python3 -c 'import pyspark; print(pyspark.__path__[0])')
hadoop=$(basename "$spark_home"/jars/hadoop-client-api-*.jar .jar | cut -d- -f4)
IFS=_- read -r _ _ scala spark <<<"$(basename "$spark_home"/jars/spark-core_*.jar)"
spark=${spark%.*.jar}

# fetch NAME GROUP:ARTIFACT:VERSION...: print a folder with these jars and all that they need.
fetch() {
    local folder=$cache/$1-spark$spark group artifact version
    if [[ ! -d $folder ]]; then
        echo "Fetching $1 into $folder." >&2
        mkdir -p "$folder.partial"
        {
            echo '<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId>'
            echo '<artifactId>jars</artifactId><version>1</version><dependencies>'
            printf '%s\n' "${@:2}" | while IFS=: read -r group artifact version; do
                echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId>"
                echo "<version>$version</version></dependency>"
            done
            echo '</dependencies></project>'
        } >"$folder.partial/pom.xml"
        mvn --quiet --batch-mode --file "$folder.partial/pom.xml" -DoutputDirectory=. \
            -DincludeScope=runtime org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
        mv "$folder.partial" "$folder"
    fi
    echo "$folder"
}

jars() {
    local folder
    case $1-$spark in
    s3a-*) folder=$(fetch s3a "org.apache.hadoop:hadoop-aws:$hadoop") ;;
    delta-3.5) folder=$(fetch delta "io.delta:delta-spark_$scala:3.3.3") ;;
    delta-*) folder=$(fetch delta "io.delta:delta-spark_${spark}_$scala:4.4.1") ;;
    iceberg-3.5 | iceberg-4.[01])
        folder=$(fetch iceberg "org.apache.iceberg:iceberg-spark-runtime-${spark}_$scala:1.12.0") ;;
    *) echo "error: there is no connector $1 for Spark $spark." >&2 && exit 2 ;;
    esac
    printf '%s\n' "$folder"/*.jar | paste -sd, -
}

# site NAME KEY=VALUE...: write one of Hadoop's files of settings.
site() {
    local setting
    {
        echo '<configuration>'
        for setting in "${@:2}"; do
            echo "<property><name>${setting%%=*}</name><value>${setting#*=}</value></property>"
        done
        echo '</configuration>'
    } >"$home/conf/$1-site.xml"
}

configure() {
    local at=127.0.0.1 rm=yarn.resourcemanager nm=yarn.nodemanager
    mkdir -p "$home"/conf/webapps/{hdfs,datanode,static} # the jars lack HDFS's pages
    site core "fs.defaultFS=hdfs://$at:$port" "hadoop.tmp.dir=$home/data"
    site hdfs dfs.replication=1 dfs.namenode.safemode.extension=0 "dfs.datanode.hostname=$at" \
        dfs.namenode.datanode.registration.ip-hostname-check=false \
        "dfs.namenode.http-address=$at:$((port + 1))" \
        dfs.datanode.{,ipc.,http.}"address=$at:0"
    site yarn "$rm.hostname=$at" "$rm.address=$at:$((port + 2))" \
        "$rm.scheduler.address=$at:$((port + 3))" "$rm.resource-tracker.address=$at:$((port + 4))" \
        "$rm.admin.address=$at:$((port + 5))" "$rm.webapp.address=$at:$((port + 6))" \
        "$nm.hostname=$at" "$nm.address=$at:$((port + 7))" "$nm.localizer.address=$at:$((port + 8))" \
        "$nm.webapp.address=$at:$((port + 9))" "$nm.log-dirs=$home/containers" \
        "$nm.resource.memory-mb=16384" "$nm.vmem-check-enabled=false" \
        "$nm.env-whitelist=JAVA_HOME,SPARK_LOCAL_IP" "$nm.force.path=${CONTAINER_PATH:-$PATH}" \
        "$nm.disk-health-checker.enable=false" yarn.scheduler.minimum-allocation-mb=128 \
        yarn.scheduler.capacity.{root.queues=default,root.default.capacity=100} \
        yarn.scheduler.capacity.maximum-am-resource-percent=1
    printf '%s\n' log4j.rootLogger=INFO,out log4j.appender.out=org.apache.log4j.ConsoleAppender \
        log4j.appender.out.target=System.err log4j.appender.out.layout=org.apache.log4j.TTCCLayout \
        >"$home/conf/log4j.properties"
    # As on a real cluster, Spark is installed on the nodes.
    echo "spark.yarn.jars local:$spark_home/jars/*" >"$home/conf/spark-defaults.conf"
    {
        printf 'export %s=%q\n' HADOOP_CONF_DIR "$home/conf" SPARK_CONF_DIR "$home/conf" \
            SPARK_LOCAL_IP $at
        printf 'hdfs() { java -cp %q org.apache.hadoop.fs.FsShell "${@:2}"; }\n' "$classes"
    } >"$home/env"
}

# launch NAME CLASS
launch() {
    (cd "$home" && exec env -u PYTHONPATH "$JAVA_HOME/bin/java" -Xmx512m \
        -XX:TieredStopAtLevel=1 --add-opens=java.base/java.lang=ALL-UNNAMED -cp "$classes" \
        "org.apache.hadoop.$2") >"$home/$1.log" 2>&1 </dev/null &
    echo $! >>"$home/pids"
}

start() {
    if [[ -e $home/pids ]]; then
        echo "error: Hadoop was started from $home. Stop it first." >&2
        exit 2
    fi
    local daemons
    daemons=$(fetch daemons org.apache.hadoop:hadoop-{common,hdfs,hdfs-client}:"$hadoop" \
        org.apache.hadoop:hadoop-yarn-server-{resourcemanager,nodemanager,timelineservice}:"$hadoop")
    classes=$home/conf:$daemons/*
    JAVA_HOME=${JAVA_HOME:-$(dirname "$(dirname "$(realpath "$(command -v java)")")")}
    export JAVA_HOME SPARK_LOCAL_IP=127.0.0.1
    configure
    [[ -d $home/data/dfs/name ]] || "$JAVA_HOME/bin/java" -XX:TieredStopAtLevel=1 -cp "$classes" \
        org.apache.hadoop.hdfs.server.namenode.NameNode -format >"$home/format.log" 2>&1
    launch namenode hdfs.server.namenode.NameNode
    launch datanode hdfs.server.datanode.DataNode
    launch resourcemanager yarn.server.resourcemanager.ResourceManager
    launch nodemanager yarn.server.nodemanager.NodeManager
    for _ in $(seq 120); do
        if grep -q "sent block report" "$home/datanode.log" &&
            grep -q "Registered with ResourceManager" "$home/nodemanager.log"; then
            echo "hdfs://127.0.0.1:$port"
            return
        fi
        [[ $(ps -o pid= -p "$(paste -sd, "$home/pids")" | wc -l) -eq 4 ]] || break
        sleep 1
    done
    stop
    echo "error: Hadoop did not start. See the logs in $home." >&2
    exit 1
}

stop() {
    [[ -e $home/pids ]] || return 0
    while read -r pid; do
        # After a reboot, the id may be another program's.
        if [[ $(ps -ww -o args= -p "$pid") == *org.apache.hadoop* ]]; then
            kill "$pid"
            # A NodeManager that waits for its ResourceManager does not stop by itself.
            (sleep 15 && [[ $(ps -ww -o args= -p "$pid") == *"$home"* ]] && kill -9 "$pid") &>/dev/null &
        fi
    done <"$home/pids"
    rm "$home/pids"
}

case ${1:-} in
start | stop)
    home=$(mkdir -p "${2:-.hadoop}" && cd "${2:-.hadoop}" && pwd)
    "$1"
    ;;
jars) jars "${2:-}" ;;
*) echo "usage: $0 start|stop [FOLDER], or $0 jars s3a|delta|iceberg" >&2 && exit 2 ;;
esac
