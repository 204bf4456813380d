import { withCluster } from "../node/lib/index.js";

for (let round = 0; round < 100; round++) {
  const began = performance.now();
  await withCluster({ topics: ["orders"] }, () => {})();
  console.log(`took ${performance.now() - began}`);
}
