// `docker stack deploy`, on a Swarm of one node.
import { docker, run, until } from "../test/support/run.js";
import { scope } from "./site.js";

/** Only a throwaway engine is made a Swarm, and only such a one has no address but loopback for a stack to publish on. */
export const CAN_SWARM = Boolean(process.env.LAB_HOME && process.env.DOCKER_HOST?.includes(process.env.LAB_HOME));

export const stackDeploy = (p) => `stack deploy --detach=false --resolve-image=never -c compose.yaml ${p.name}`;

/** The lab's kernel has no IPVS, so there are no virtual IPs and no routing mesh. */
function asStackService({ ports, labels, deploy, depends_on: _, ...rest }) {
  return {
    ...rest,
    ports: ports?.map((text) => {
      const [, published, target] = text.split(":").map(Number);
      return { published, target, mode: "host" };
    }),
    // The command waits out `monitor` at its end, by default for 5 s.
    deploy: { ...deploy, labels, endpoint_mode: "dnsrr", update_config: { ...deploy?.update_config, monitor: "1s" } },
  };
}

export const asStack = (services) =>
  Object.fromEntries(Object.entries(services).map(([name, service]) => [name, asStackService(service)]));

/** Makes the engine a Swarm until the next clean-up. */
export async function joinSwarm(p) {
  await docker("swarm", "init", "--advertise-addr=127.0.0.1", "--listen-addr=127.0.0.1");
  scope.after(async () => {
    await run("docker", ["swarm", "leave", "--force"]);
    await until(async () => !(await docker("ps", "-q", `--filter=name=${p.name}`)), "the stack to stop");
  });
}
