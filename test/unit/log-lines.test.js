import assert from "node:assert/strict";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { it } from "node:test";
import { setImmediate } from "node:timers/promises";
import { logLines } from "../../src/docker/logs.ts";

it("a reader may stop before a container's log has ended", async () => {
  const response = new PassThrough();
  response.write(Buffer.concat([Buffer.from([1, 0, 0, 0, 0, 0, 0, 4]), Buffer.from("one\n")]));
  const lines = logLines({ stream: async () => response }, { Id: "id", Config: {} }, {});
  assert.equal((await lines.next()).value, "one");
  const closed = once(response, "close");
  await lines.return();
  await closed;
  // An error that nothing listens for would fail the test by now.
  await setImmediate();
});
