import assert from "node:assert/strict";
import { it } from "node:test";
import { answered, moreRequests } from "../../support/gateway.js";
import { deployment, env, service, yaml } from "../../support/manifests.js";
import { namespace } from "../../support/namespace.js";
import { APP, freePort } from "../../support/project.js";
import { browse, fullLoad, SITE_APP, spread } from "../../support/site.js";

it("judges a Deployment behind a Service, and gives it the canary of its annotation", async (t) => {
  const k = namespace(t);
  const nodePort = await freePort();
  const write = (variables, annotations) => {
    const readinessProbe = { httpGet: { path: "/health", port: 8080 }, periodSeconds: 60, timeoutSeconds: 10 };
    const container = { image: APP, command: ["node", "-e", SITE_APP], env: env(variables), readinessProbe };
    const web = { ...deployment("web", container, { replicas: 2 }), metadata: { name: "web", annotations } };
    k.p.write(
      "web.yaml",
      yaml(web, service("web", { app: "web" }, [{ name: "http", port: 80, targetPort: 8080, nodePort }], "NodePort")),
    );
    return "apply -f web.yaml";
  };
  await k.exits(0, write({ VERSION: "v1" }));
  const running = await fullLoad(t, nodePort);
  const { stdout } = await k.exits(1, write({ VERSION: "bad", FAILS: "1" }));
  assert.match(stdout, /the new version failed \d+ of \d+ requests, and the old one 0 of.*bad cannot answer/s);
  const { failed } = await running.stop();
  assert.ok(failed <= 20, `${failed} failed`);

  const visitors = browse(t, nodePort);
  const steps = { "docker-orchestrate/canary": "[{share: 5, pause: 200ms}, {share: 10, pause: manual}]" };
  const [, preview] = /X-Canary: (\w+)/.exec((await k.exits(0, write({ VERSION: "v2" }, steps))).stdout);
  const { v1, v2 } = await spread(nodePort, 1500);
  assert.ok(v2 >= 105 && v2 <= 195 && v1 + v2 === 1500, `${v1} and ${v2}`);
  assert.deepEqual(await spread(nodePort, 10, { headers: { "x-canary": preview } }), { v2: 10 });
  assert.match((await k.exits(1, "rollout status deployment/web")).stdout, /\(canary\) +1 +10%/);
  await answered(visitors, "v2");
  await k.exits(0, "rollout resume deployment/web");
  await moreRequests(visitors);
  assert.deepEqual((await visitors.stop()).lost, []);
  assert.deepEqual(await spread(nodePort, 50), { v2: 50 });
  assert.equal((await k.pods()).length, 2);
});
