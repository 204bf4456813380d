const { withCluster } = require("mootlog");

jest.useFakeTimers();

test("it passes", withCluster({}, (kafka) => kafka.kill(1)));
test("it fails", withCluster({}, (kafka) => kafka.kill(9)));
test("it hangs", withCluster({}, () => new Promise(() => {})), 500);
