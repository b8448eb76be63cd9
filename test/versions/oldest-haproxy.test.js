// The gateway's own tests again, on HAProxy 2.6 and with the other of BusyBox's two builds of nc.
import { ROOT } from "../support/project.js";
import { expectStatus, run } from "../support/run.js";

expectStatus(await run(`${ROOT}/lab/images`, ["haproxy-oldest"]), 0);
process.env.GATEWAY_IMAGE = "orchestrate-lab/haproxy-oldest:1";

await import("../e2e/gateway/runtime.test.js");
await import("../e2e/gateway/protocols.test.js");
await import("../e2e/manifests/services.test.js");
await import("../e2e/trial/manifests.test.js");
