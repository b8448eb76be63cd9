// The project that the walk works on: a built `web`, a `db` on a named volume and a `store` on an anonymous one.
import { APP } from "../support/project.js";

export const DB_NAMES = ["db", "database"];
export const ROLES = ["web", "db", "store"];
export const roleOf = (service) => (DB_NAMES.includes(service) ? "db" : service);

/** A data service leaves this file in its volume if it starts while another has the volume. */
export const SECOND_WRITER = "second-writer";

const TOKEN = "tok-Xq7vR2mW9z";
const passwordOf = (number) => `pw${number}-Zk4hT8nB6y`;

// BusyBox has no flock. A FIFO keeps what was written to it only while a process has it open, so a line that is not
// our own proves that another server is alive.
const LOCK = `
mkfifo $DATA/lock 2>/dev/null
exec 3<>$DATA/lock
printf '%s\\n%s\\n' $HOSTNAME $HOSTNAME >&3
read holder <&3
[ "$holder" = $HOSTNAME ] || echo "$HOSTNAME started beside $holder" >>$DATA/${SECOND_WRITER}`;

const SERVE = `
[ -z "$FAULT" ] || echo "cannot log in with $DB_PASSWORD or $(cat /run/secrets/token)"
[ "$FAULT" != exits ] || exit 1
[ -n "$FAULT" ] || touch /tmp/ready
sleep 100000 & wait`;

const READ_RELEASE = "grep -q broken /release && FAULT=exits";

/** A broken version or release has "broken" in its name. */
export const isBroken = (name) => name.includes("broken");

export class Site {
  #serial = 0;
  #password = 0;
  dbName = DB_NAMES[0];
  /** What a build would bake into web's image now. */
  release = "r0";
  /** `fault` is "exits" or "unhealthy". `volume` names the one at `path`, and `logs` adds another. */
  web = { version: "v0" };
  db = { version: "v0", path: "/data", volume: "data" };
  store = { version: "v0", path: "/data" };

  constructor(p, random) {
    this.p = p;
    this.settings = {
      restart: random.pick(["always", "unless-stopped"]),
      failureAction: random.pick(["pause", "rollback"]),
      order: random.pick([undefined, "start-first", "stop-first"]),
      replicas: random.pick([undefined, 2, 2, 3]),
    };
  }

  async create() {
    await this.p.image("store", "VOLUME /data");
    this.p.write(".dockerignore", "*\n!release\n");
  }

  get services() {
    return ["web", this.dbName, "store"];
  }

  get webImage() {
    return `${this.p.name}-web`;
  }

  /** Every secret that the files have ever had. */
  get secrets() {
    return [TOKEN, ...Array.from({ length: this.#password + 1 }, (_, number) => passwordOf(number))];
  }

  get broken() {
    return isBroken(this.release) || ROLES.some((role) => this[role].fault);
  }

  newVersion(role, fault) {
    Object.assign(this[role], { version: `v${++this.#serial}${fault ? "-broken" : ""}`, fault });
  }

  newRelease(broken) {
    this.release = `r${++this.#serial}${broken ? "-broken" : ""}`;
  }

  newPassword() {
    this.#password++;
    for (const role of ROLES) this.newVersion(role);
  }

  repair() {
    for (const role of ROLES) if (this[role].fault) this.newVersion(role);
    if (isBroken(this.release)) this.newRelease();
  }

  write() {
    const { p, settings } = this;
    p.write(".env", `DB_PASSWORD=${passwordOf(this.#password)}\nAPI_TOKEN=${TOKEN}\n`);
    p.write("release", this.release);
    p.write("Dockerfile", `FROM ${APP}\nCOPY release /release\nLABEL release=${this.release}\n`);
    p.write("compose.yaml", {
      services: {
        web: { build: ".", ...this.#service("web", READ_RELEASE, settings) },
        [this.dbName]: { image: APP, ...this.#service("db", LOCK) },
        store: { image: `${p.name}:store`, ...this.#service("store", LOCK) },
        job: { image: APP, command: ["true"], profiles: ["jobs"], depends_on: ["web"] },
      },
      volumes: { data: {}, named: {}, "db-logs": {}, "store-logs": {} },
      secrets: { token: { environment: "API_TOKEN" } },
    });
  }

  #service(role, prelude, { replicas, order } = {}) {
    const { version, fault, path, volume, logs } = this[role];
    const script = `trap 'exit 0' TERM\n${prelude}${SERVE}`.replaceAll("$", () => "$$");
    const volumes = [volume && `${volume}:${path}`, logs && `${role}-logs:/logs`].filter(Boolean);
    const hopeless = fault === "unhealthy";
    return {
      command: ["sh", "-c", script, "--password=${DB_PASSWORD}"],
      environment: { VERSION: version, FAULT: fault ?? "", DATA: path, DB_PASSWORD: "${DB_PASSWORD}" },
      labels: { login: "admin:${DB_PASSWORD}" },
      secrets: ["token"],
      volumes: volumes.length > 0 ? volumes : undefined,
      restart: this.settings.restart,
      stop_grace_period: "2s",
      healthcheck: {
        test: ["CMD", "test", "-e", "/tmp/ready", "-a", "${DB_PASSWORD}"],
        // Probes are costly, so they are frequent only until the first one passes.
        ...(hopeless ? { interval: "500ms" } : { interval: "10s", start_period: "60s", start_interval: "150ms" }),
      },
      deploy: {
        replicas,
        update_config: {
          order,
          delay: "0s",
          monitor: hopeless ? "200ms" : "30s",
          failure_action: this.settings.failureAction,
        },
        rollback_config: { delay: "0s", monitor: "30s" },
      },
    };
  }
}
