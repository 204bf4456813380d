// KafkaJS's options for a cluster with users and TLS, from the settings that it wrote for librdkafka.

import { readFileSync } from "node:fs";

export function security() {
  const folder = process.env.MOOTLOG_SECURITY_DIR;
  if (!folder) return {};
  const settings = JSON.parse(readFileSync(`${folder}/librdkafka.json`));
  return {
    ssl: { ca: [readFileSync(settings["ssl.ca.location"])] },
    sasl: {
      mechanism: settings["sasl.mechanism"].toLowerCase(),
      username: settings["sasl.username"],
      password: settings["sasl.password"],
    },
    // It renews a login this long before its end. The default is longer than the tests' logins last.
    reauthenticationThreshold: 2000,
  };
}
