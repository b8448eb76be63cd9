// Real servers on loopback, each with keys, settings and data in a folder of its own, which end with the test.
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { LAB_HOME } from "./engine.js";
import { send } from "./load.js";
import { ENDPOINT, temporaryFolder } from "./plugins.js";
import { freePort } from "./project.js";
import { expectStatus, run, start, until } from "./run.js";

const must = async (program, args, cwd) => expectStatus(await run(program, args, { cwd }), 0).stdout.trim();

async function daemon(t, program, args, ready, env) {
  const server = start(program, args, { timeout: 0, env });
  t.after(() => server.signal("SIGKILL"));
  await server.printed(ready);
}

/** Passes connections on to `target`. `drop(count)` cuts those that are open, and the next `count`. */
async function relay(t, create, target) {
  const open = new Set();
  let refusals = 0;
  const server = create((client) => {
    if (refusals-- > 0) return client.destroy();
    const sides = [client, connect({ ...target, allowHalfOpen: true, noDelay: true })];
    for (const [index, side] of sides.entries()) {
      open.add(side.on("close", () => open.delete(side)).on("error", () => sides[1 - index].destroy()));
      side.pipe(sides[1 - index]);
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const drop = (count = 0) => {
    refusals = count;
    const cut = open.size / 2;
    for (const side of open) side.destroy();
    return cut;
  };
  t.after(() => drop(server.close() && 0));
  return { port: server.address().port, drop };
}

/** Writes the files `key` and `cert`, and resolves with their texts. */
export async function selfSigned(dir, names) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=lab";
  await must("openssl", `${request} -addext subjectAltName=${names} -keyout key -out cert`.split(" "), dir);
  return { key: readFileSync(`${dir}/key`, "utf8"), cert: readFileSync(`${dir}/cert`, "utf8") };
}

/** The engine on a TCP port that wants a client certificate. Resolves with the `--docker` value of a context. */
export async function tlsEndpoint(t) {
  const dir = temporaryFolder(t);
  const { key, cert } = await selfSigned(dir, "IP:127.0.0.1");
  const options = { key, cert, ca: cert, requestCert: true, allowHalfOpen: true, noDelay: true };
  const { port } = await relay(t, (serve) => createTlsServer(options, serve), { path: ENDPOINT.slice(7) });
  return `host=tcp://127.0.0.1:${port},ca=${dir}/cert,cert=${dir}/cert,key=${dir}/key`;
}

/** An sshd whose logins reach the engine. `env` puts an `ssh` on the PATH that reads only this folder's settings. */
export async function sshEndpoint(t) {
  const dir = temporaryFolder(t);
  const inner = await freePort();
  const serve = (handler) => createServer({ allowHalfOpen: true, noDelay: true }, handler);
  const { port, drop } = await relay(t, serve, { host: "127.0.0.1", port: inner });
  for (const key of ["host", "user"]) await must("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key], dir);
  mkdirSync(`${dir}/bin`);
  const files = {
    passwd: [`root:*:0:0::${dir}:/bin/sh`, "sshd:*:65534:65534::/run/sshd:/bin/false"],
    known_hosts: [`[127.0.0.1]:${port} ${readFileSync(`${dir}/host.pub`, "utf8")}`],
    sshd_config: [
      `ListenAddress 127.0.0.1:${inner}`,
      `HostKey ${dir}/host`,
      `AuthorizedKeysFile ${dir}/user.pub`,
      "AuthenticationMethods publickey",
      "StrictModes no",
      "PidFile none",
      `SetEnv DOCKER_HOST=${ENDPOINT} "PATH=${process.env.PATH}"`,
    ],
    ssh_config: [
      `IdentityFile ${dir}/user`,
      "IdentityAgent none",
      `UserKnownHostsFile ${dir}/known_hosts`,
      "BatchMode yes",
      // The default takes a tenth of a second of CPU for each connection.
      "KexAlgorithms curve25519-sha256",
    ],
    "bin/ssh": ["#!/bin/sh", `exec ${await must("sh", ["-c", "command -v ssh"])} -F ${dir}/ssh_config "$@"`],
  };
  for (const [name, lines] of Object.entries(files))
    writeFileSync(`${dir}/${name}`, `${lines.join("\n")}\n`, { mode: 0o700 });
  // sshd wants a user and a folder of its own. It gets them, and another home for root, in mounts that only it sees.
  const script = `mount --bind ${dir}/passwd /etc/passwd && mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd &&
    exec ${LAB_HOME}/tools/ssh/usr/sbin/sshd -D -e -f ${dir}/sshd_config`;
  await daemon(t, "unshare", ["--mount", "--propagation=private", "sh", "-c", script], /Server listening/);
  return { docker: `host=ssh://root@127.0.0.1:${port}`, env: { PATH: `${dir}/bin:${process.env.PATH}` }, drop };
}

/** Resolves with the registry's address. Engines trust one on loopback without TLS. */
export async function registry(t) {
  const dir = temporaryFolder(t);
  const addr = `127.0.0.1:${await freePort()}`;
  const config = { version: "0.1", storage: { filesystem: { rootdirectory: dir } }, http: { addr } };
  writeFileSync(`${dir}/config.yml`, JSON.stringify(config));
  await daemon(t, "docker-registry", ["serve", `${dir}/config.yml`], /listening on/);
  return addr;
}

/**
 * Pebble, an ACME server, which containers reach at the address of the engine's default bridge. Its DNS has this machine
 * for every name, until `point` gives one another address. `root` is what its own certificate is trusted by, and
 * `ca` what those that it issues are.
 */
export async function pebble(t) {
  const dir = temporaryFolder(t);
  const [, address] = /inet ([\d.]+)/.exec(await must("ip", ["-4", "address", "show", "docker0"]));
  const [port, management, dns, records] = [await freePort(), await freePort(), await freePort(), await freePort()];
  const { cert: root } = await selfSigned(dir, `IP:${address},DNS:localhost`);
  const listeners = { listenAddress: `${address}:${port}`, managementListenAddress: `127.0.0.1:${management}` };
  const config = { ...listeners, certificate: `${dir}/cert`, privateKey: `${dir}/key`, httpPort: 80, tlsPort: 443 };
  writeFileSync(`${dir}/config.json`, JSON.stringify({ pebble: config }));
  const only = `-dns01=127.0.0.1:${dns} -management=127.0.0.1:${records} -http01= -https01= -tlsalpn01= -defaultIPv6=`;
  await daemon(t, "pebble-challtestsrv", only.split(" "), /Starting management server/);
  const quick = { PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0" };
  await daemon(t, "pebble", [`-config=${dir}/config.json`, `-dnsserver=127.0.0.1:${dns}`], /ACME directory/, quick);
  const tls = { servername: "localhost", ca: root };
  const url = `https://${address}:${port}/dir`;
  const tell = (path, body) =>
    until(
      async () =>
        (await fetch(`http://127.0.0.1:${records}/${path}`, { method: "POST", body: JSON.stringify(body) })).ok,
    );
  return {
    root,
    url,
    flags: `--acme-server ${url} --acme-root ${dir}/cert`,
    ca: await until(async () => (await send(management, { path: "/roots/0", tls })).body),
    async point(host, to) {
      await tell("clear-a", { host });
      await tell("add-a", { host, addresses: [to] });
    },
  };
}
