// Small pure readers and writers of text.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { splitInvocation } from "../../src/cli/plugin/invocation.ts";
import { imageTask } from "../../src/sources/compose/images.ts";
import { skipCause } from "../../src/sources/compose/workloads.ts";
import { aimedAt, deadlineMs } from "../../src/targets/host/containers/probe.ts";
import { parseDuration } from "../../src/util/duration.ts";
import { checkTemplate, render } from "../../src/util/go-template.ts";
import { inert } from "../../src/views/text.ts";

const each = (title, rows, check) =>
  describe(title, () => {
    for (const row of rows) it(JSON.stringify(row[0]), () => check(...row));
  });
const FIELDS = { ServiceName: "web", ContainerIP: "", InstanceID: 7 };

each(
  "a Go template renders",
  [
    ["{{.ServiceName}}-{{ .InstanceID }} ${x} }} {", "web-7 ${x} }} {"],
    ["a \n{{- $.ServiceName -}}\n b{{/* }} */}}", "awebb"],
    ['{{"{{.State}}"}} {{`a}}"`}}', '{{.State}} a}}"'],
    ['{{printf "%s_%03d%%" .ServiceName .InstanceID}} {{.ServiceName | printf "%q"}}', 'web_007% "web"'],
    ['{{if .ContainerIP}}a{{else if eq .ServiceName "db" "web"}}b{{else}}c{{end}}', "b"],
    [
      '{{if and (not .ContainerIP) (ne .InstanceID 1)}}{{if false}}x{{end}}y{{end}} {{or .ContainerIP "none"}}',
      "y none",
    ],
    ['{{slice .ServiceName 0 2}} {{len .ServiceName}} {{print 1 2 "a"}}', "we 3 1 2a"],
  ],
  (template, expected) => assert.equal(render(template, FIELDS), expected),
);

each(
  "an unsupported template is refused",
  [
    ["{{.Nope}}", /\.Nope is not one of/],
    ["{{if false}}{{.Nope}}{{end}}", /\.Nope/],
    ["{{.ServiceName", /not closed/],
    ["{{}}", /empty action/],
    ["{{.ServiceName | upper}}", /upper is not supported/],
    ["{{range .ServiceName}}{{end}}", /range is not supported/],
    ["{{$x := 1}}", /\$x is not supported/],
    ["{{.ServiceName.Length}}", /not supported/],
    ["{{if true}}", /no \{\{end\}\}/],
    ["{{end}}", /has no if/],
    ['{{printf "%d" .ServiceName}}', /printf cannot fill %d/],
    ["{{eq 1}}", /wrong number/],
    [`{{${"(".repeat(60)}`.concat("1", ")".repeat(60), "}}"), /nested more than 50/],
  ],
  (template, message) => assert.throws(() => checkTemplate(template, Object.keys(FIELDS), "It"), message),
);

each(
  "a duration is read as Compose writes it",
  [["1m30s", 90_000], ["1.5s", 1500], ["500ms", 500], ["0", 0], ["1d", 86_400_000], ["5"], ["-1s"], [""], ["1s "]],
  (text, ms) => assert.equal(parseDuration(text), ms),
);

each(
  "a probe that names its service is aimed at its own container",
  [
    [["CMD", "wget", "-qO-", "http://web:8080/web"], "CMD wget -qO- http://self:8080/web"],
    [["CMD-SHELL", "curl -f 'https://u:p@web/x' || exit 1"], "CMD-SHELL curl -f 'https://u:p@self/x' || exit 1"],
    [["CMD", "curl", "-f", "web"], "CMD curl -f self"],
    [["CMD-SHELL", "nc -z -w 1 web 80"], "CMD-SHELL nc -z -w 1 self 80"],
    [["CMD", "pg_isready", "-h", "web", "-U", "web"], "CMD pg_isready -h self -U web"],
    [["CMD", "probe", "-addr=web:50051"], "CMD probe -addr=self:50051"],
    [["CMD", "web", "healthcheck"], "CMD web healthcheck"],
    [["CMD", "curl", "http://web.example/", "http://webhook:1"], "CMD curl http://web.example/ http://webhook:1"],
  ],
  (Test, expected) => assert.equal(aimedAt("self", { Test }, ["web"]).Test.join(" "), expected),
);

each(
  "the time that a container has to turn healthy",
  [
    [{ fast: true }, 90_000],
    [{ fast: false }, Infinity],
    [{ fast: true, lastReadyMs: 300 }, 10_000],
    [{ fast: false, lastReadyMs: 15_000 }, 30_000],
    [{ fast: true, lastReadyMs: 15_000, monitorMs: 1000 }, 2000],
    [{ fast: true, lastReadyMs: 300, check: { Interval: 5e9, Retries: 10 } }, 50_000],
    [{ fast: false, lastReadyMs: 300, keepsData: true }, Infinity],
    [{ fast: true, monitorMs: 1000, check: { StartPeriod: 3e9, Retries: 99 } }, 5000],
    [{ fast: true, check: { Interval: 5e9, Retries: 10 } }, 50_000],
    [{ fast: true, check: { Interval: 1e9, Retries: 2 } }, 10_000],
    [{ fast: false, keepsData: true }, Infinity],
  ],
  (timing, ms) => assert.equal(deadlineMs(timing), ms),
);

const DAY = 86_400_000;
each(
  "the pull policy decides whether an image is pulled or built",
  [
    [{ policy: undefined }, undefined],
    [{ policy: undefined, age: null }, "pull"],
    [{ policy: "if_not_present" }, undefined],
    [{ policy: "always" }, "pull"],
    [{ policy: "always", flag: "never" }, undefined],
    [{ policy: "never", flag: "always" }, "pull"],
    [{ policy: "never", age: null, build: "." }, "build"],
    [{ policy: "never", age: null }, "need"],
    [{ policy: "build", build: "." }, "build"],
    [{ policy: "daily", age: DAY / 2 }, undefined],
    [{ policy: "daily", age: 2 * DAY }, "pull"],
    [{ policy: "weekly", age: 2 * DAY }, undefined],
    [{ policy: "every_1d12h", age: 2 * DAY }, "pull"],
  ],
  ({ policy, flag, build, age = 0 }, expected) => {
    const goal = {
      count: 1,
      workload: { name: "web", image: "app", definition: { image: "app", pull_policy: policy, build } },
    };
    const found = age === null ? undefined : { Metadata: { LastTagTime: new Date(100 * DAY - age).toISOString() } };
    assert.equal(imageTask(goal, found, { pull: flag, build: () => {} }, 100 * DAY)?.action, expected);
  },
);

each(
  "--skip-databases knows a database by its image",
  [
    ["postgres:16", true],
    ["my.example:5000/library/redis@sha256:0", true],
    ["getmeili/meilisearch", true],
    ["acme/postgres", false],
    ["postgres-exporter", false],
  ],
  (image, expected) => assert.equal(Boolean(skipCause({ image, definition: {} }, true)), expected),
);

each(
  "Docker's own flags are split from the plugin's arguments",
  [
    ["deploy -f x", "", "deploy -f x"],
    ["--context orchestrate -D orchestrate deploy orchestrate", "--context orchestrate -D", "deploy orchestrate"],
    ["-H=tcp://a --tlsverify orchestrate -p x down", "-H=tcp://a --tlsverify", "-p x down"],
    ["help orchestrate deploy", "", "help deploy"],
    ["deploy orchestrate", "", "deploy orchestrate"],
  ],
  (line, flags, args) => {
    const invocation = splitInvocation(line.split(" "));
    assert.deepEqual([invocation.dockerFlags.join(" "), invocation.args.join(" ")], [flags, args]);
  },
);

each(
  "control characters are removed from text for a terminal",
  [
    ["\x1b[31mred\x1b[0m\r\n\t[1m", "red\n\t[1m"],
    ["\x1b]0;title\x07", "\ufffd]0;title\ufffd"],
    ["a\rb\u202e", "a\ufffdb\ufffd"],
  ],
  (text, expected) => assert.equal(inert(text), expected),
);
