import { test } from "node:test";
import { withCluster } from "mootlog";

test("it passes", withCluster({}, (kafka) => kafka.kill(1)));
test("it fails", withCluster({}, (kafka) => kafka.kill(9)));
test("it hangs", { timeout: 500 }, withCluster({}, () => new Promise(() => {})));
