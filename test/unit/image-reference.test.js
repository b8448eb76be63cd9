import assert from "node:assert/strict";
import { it } from "node:test";
import { isImageReference } from "../../src/model/images.ts";

const DIGEST = `sha256:${"a1".repeat(32)}`;

for (const [valid, references] of [
  [true, ["shop", "a/b__c/d--e.f:V1.2_x", "Registry.example:5000/shop", "[::1]:5000/shop", `shop:2@${DIGEST}`, DIGEST]],
  [false, ["", "shop:", ":2", "/shop", "Shop", "a b", "../shop", "a//b", "-x", "shop@sha256:"]],
]) {
  for (const text of references) {
    it(`"${text}" is ${valid ? "an" : "no"} image reference`, () => assert.equal(isImageReference(text), valid));
  }
}
