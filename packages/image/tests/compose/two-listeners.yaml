# One listener for the other containers, bound to the service's name, and one for the host.
services:
  broker:
    image: mootlog
    hostname: broker
    ports: ["9092:9092"]
    environment:
      - CLUSTER_ID=MkU3OEVBNTcwNTJENDM2Qk
      - KAFKA_NODE_ID=1
      - KAFKA_PROCESS_ROLES=broker,controller
      - KAFKA_CONTROLLER_QUORUM_VOTERS=1@broker:29093
      - KAFKA_LISTENERS=INTERNAL://broker:29092,CONTROLLER://broker:29093,EXTERNAL://0.0.0.0:9092
      - KAFKA_ADVERTISED_LISTENERS=INTERNAL://broker:29092,EXTERNAL://localhost:9092
      - KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,EXTERNAL:PLAINTEXT
      - KAFKA_INTER_BROKER_LISTENER_NAME=INTERNAL
      - KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER
      - KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1
      - KAFKA_MAX_REQUEST_SIZE=2000000
      - KAFKA_LOG_DIRS=/tmp/kraft-combined-logs
    healthcheck:
      test: ["CMD-SHELL", "nc -z localhost 9092 && echo > /dev/tcp/broker/29092"]
  topics:
    image: mootlog
    depends_on: { broker: { condition: service_healthy } }
    command:
      - bash
      - -c
      - |
        kafka-broker-api-versions --bootstrap-server=broker:29092 | grep -q '^broker:29092 (id: 1' || exit 1
        kafka-topics --bootstrap-server broker:29092 --create --topic orders --partitions 3 --config retention.ms=60000
