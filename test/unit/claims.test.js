import assert from "node:assert/strict";
import { it } from "node:test";
import { chooseVolumes } from "../../src/plan/data/binding.ts";

const base = { accessModes: ["ReadWriteOnce"], bytes: 1 };
const claim = (name, more) => ({ ...base, name, ...more });
const offer = (name, more) => ({ ...base, name, path: `/${name}`, labels: {}, storageClass: "", near: true, ...more });
const local = { storageClass: "local" };

for (const [title, claims, offers, expected] of [
  ["gets a volume of the engine's where there is no PersistentVolume", [claim("a", local)], [], ""],
  [
    "gets the smallest that fits",
    [claim("a", { bytes: 2 })],
    [offer("x"), offer("y", { bytes: 9 }), offer("z", { bytes: 3 })],
    "a:z",
  ],
  ["shares none with another", [claim("a"), claim("b")], [offer("pv-10"), offer("pv-2")], "a:pv-2 b:pv-10"],
  ["leaves one to the claim that names it", [claim("a"), claim("b", { volumeName: "x" })], [offer("x")], "b:x"],
  [
    "leaves one to the claim that it is reserved for",
    [claim("a"), claim("b")],
    [offer("x", { reservedFor: "p_b" })],
    "b:x",
  ],
  ["gets none that has held another's data", [claim("a")], [offer("x", { taken: true })], ""],
  ["gets none of another class", [claim("a")], [offer("x", local)], ""],
  [
    "follows its selector",
    [claim("a", { selects: ({ disk }) => disk === "ssd" })],
    [offer("x"), offer("y", { labels: { disk: "ssd" } })],
    "a:y",
  ],
  ["keeps the volume that it has", [claim("a", { existing: {} })], [offer("x")], ""],
  [
    "is not refused for a class that another namespace has",
    [claim("a", { ...local, existing: {} })],
    [offer("x", { ...local, near: false })],
    "",
  ],
  [
    "is refused if the one that it names is missing",
    [claim("a", { volumeName: "x" })],
    [offer("y")],
    /x, which does not exist/,
  ],
  [
    "is refused if its class has none that fits",
    [claim("a", { ...local, bytes: 2 })],
    [offer("x", local)],
    /No free PersistentVolume/,
  ],
  [
    "is refused a move from its volume",
    [claim("a", { ...local, existing: {} })],
    [offer("x", local)],
    /data in volume p_a, and cannot move to \/x/,
  ],
  [
    "is refused a change of its folder",
    [claim("a", { existing: { volume: "x", path: "/old" } })],
    [offer("x")],
    /data in \/old, and cannot move/,
  ],
]) {
  it(`a claim ${title}`, () => {
    const bound = () =>
      [...chooseVolumes("p", claims, offers)].map(([volume, { name }]) => `${volume.slice(2)}:${name}`).join(" ");
    if (expected instanceof RegExp) assert.throws(bound, expected);
    else assert.equal(bound(), expected);
  });
}
