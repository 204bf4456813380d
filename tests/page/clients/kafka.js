// What the tests' programs share. They run under `mootlog run`.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import kafkajs from "kafkajs";

const { KAFKA_BOOTSTRAP_SERVERS = "", MOOTLOG = "" } = process.env;

/** Gives each command in turn. A command is a line, or a list of words. */
export async function ctl(...commands) {
  for (const command of commands) {
    await promisify(execFile)(MOOTLOG, ["ctl", ...(Array.isArray(command) ? command : command.split(" "))]);
  }
}

export function client(clientId, options = {}) {
  const brokers = KAFKA_BOOTSTRAP_SERVERS.split(",").reverse();
  return new kafkajs.Kafka({
    clientId,
    brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 30000,
    ...options,
  });
}

export async function producerOf(kafka, options = {}) {
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner, ...options });
  await producer.connect();
  return producer;
}
