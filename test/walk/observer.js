// What is on the engine, read through its API: the walk looks too often to start `docker` each time.
import assert from "node:assert/strict";
import { request } from "node:http";
import { buffer } from "node:stream/consumers";
import { roleOf } from "./site.js";

const TAR_HEADER = 512;

export class Observer {
  #releases = new Map();

  constructor(engine, project) {
    this.socketPath = engine.env.DOCKER_HOST.replace("unix://", "");
    this.project = project;
  }

  /** Resolves with nothing if the engine refuses, as it does for what has gone or stopped meanwhile. */
  async #call(method, path, body) {
    const response = await new Promise((resolve, reject) => {
      const headers = { "content-type": "application/json" };
      request({ socketPath: this.socketPath, agent: false, method, path, headers }, resolve)
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
    const data = await buffer(response);
    return response.statusCode < 300 ? data : undefined;
  }

  async #json(...call) {
    const data = await this.#call(...call);
    return data && JSON.parse(data);
  }

  /** Every container that has the project's name in its own or in a label, by name. */
  async containers() {
    const all = await this.#json("GET", "/containers/json?all=1");
    const ours = all.filter(({ Names, Labels }) => JSON.stringify([Names, Labels]).includes(this.project));
    const found = await Promise.all(ours.map(({ Id }) => this.#describe(Id)));
    return found.filter(Boolean).sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  }

  async #describe(id) {
    const found = await this.#json("GET", `/containers/${id}/json`);
    if (!found) return undefined;
    const { Name, Config, State, HostConfig, Mounts, NetworkSettings } = found;
    const variable = (name) => Config.Env.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1);
    const short = (name) => name.replace(new RegExp(`^/?${this.project}[-_]`), "");
    const inProject = Config.Labels["com.docker.compose.project"] === this.project;
    const service = inProject ? Config.Labels["com.docker.compose.service"] : undefined;
    const volumes = Mounts.filter(({ Type, RW }) => Type === "volume" && RW);
    return {
      id,
      name: short(Name),
      service,
      role: roleOf(service),
      version: service === "web" ? `${variable("VERSION")} ${await this.#releaseIn(id)}` : variable("VERSION"),
      state: State.Status,
      running: State.Running,
      health: State.Health?.Status,
      restart: HostConfig.RestartPolicy.Name,
      networks: Object.keys(NetworkSettings.Networks).map(short),
      volumes: volumes.map(({ Name, Source, Destination }) => ({ name: short(Name), dir: Source, path: Destination })),
      dataDir: volumes.find(({ Destination }) => Destination === variable("DATA"))?.Source,
    };
  }

  /** Read from the container's files, since its labels may have been copied from another image. */
  async #releaseIn(id) {
    if (!this.#releases.get(id)) {
      const archive = await this.#call("GET", `/containers/${id}/archive?path=/release`);
      this.#releases.set(id, archive?.toString("latin1", TAR_HEADER).split("\0")[0]);
    }
    return this.#releases.get(id);
  }

  async releaseOf(image) {
    return (await this.#json("GET", `/images/${image}/json`))?.Config.Labels.release;
  }

  /** Resolves with the script's output, or with nothing if the container does not run. */
  async sh(id, script) {
    const options = { Cmd: ["sh", "-c", script], AttachStdout: true, Tty: true };
    const exec = await this.#json("POST", `/containers/${id}/exec`, options);
    return exec && (await this.#call("POST", `/exec/${exec.Id}/start`, { Tty: true }))?.toString();
  }

  async kill(id) {
    assert.ok(await this.#call("POST", `/containers/${id}/kill`), "The container could not be killed.");
  }
}
